#include "formats/event/record.h"

#include "formats/base/memory.h"

#include <math.h>
#include <string.h>

const struct record_field *record_find(const struct record *record, const char *name) {
    for (size_t i = 0; i < record->field_count; i++)
        if (!strcmp(record->fields[i].name, name)) return &record->fields[i];
    return NULL;
}

int64_t record_integer(const struct record *record, const char *name, int64_t otherwise) {
    const struct record_field *field = record_find(record, name);
    if (!field || field->type == RECORD_TEXT) return otherwise;
    if (field->type == RECORD_INTEGER) return field->integer;
    return fabs(field->number) < 0x1p63 ? (int64_t)field->number : otherwise;
}

double record_number(const struct record *record, const char *name, double otherwise) {
    const struct record_field *field = record_find(record, name);
    if (!field || field->type == RECORD_TEXT) return otherwise;
    return field->type == RECORD_NUMBER ? field->number : (double)field->integer;
}

const char *record_text(const struct record *record, const char *name, const char *otherwise) {
    const struct record_field *field = record_find(record, name);
    return field && field->type == RECORD_TEXT ? field->text : otherwise;
}

void record_encode(const struct record *record, struct buffer *buffer) {
    size_t count = MINIMUM(record->field_count, RECORD_MOST_FIELDS);
    buffer_put_text(buffer, record->topic);
    buffer_put_number(buffer, record->time);
    buffer_put_number(buffer, record->position);
    buffer_put_number(buffer, count);
    for (const struct record_field *field = record->fields; count--; field++) {
        buffer_put_text(buffer, field->name);
        buffer_put_number(buffer, field->type);
        switch (field->type) {
        case RECORD_INTEGER: buffer_put_number(buffer, zigzag((uint64_t)field->integer)); break;
        case RECORD_NUMBER: buffer_append(buffer, &field->number, sizeof field->number); break;
        case RECORD_TEXT: buffer_put_text(buffer, field->text); break;
        }
    }
}

static bool decode_field(struct slice *slice, struct record_field *field) {
    field->name = slice_text(slice);
    uint64_t type = slice_number(slice);
    if (type == RECORD_INTEGER) {
        field->integer = (int64_t)unzigzag(slice_number(slice));
    } else if (type == RECORD_NUMBER) {
        struct slice bytes = slice_take(slice, sizeof field->number);
        if (!bytes.failed) memcpy(&field->number, bytes.next, sizeof field->number);
    } else if (type == RECORD_TEXT) {
        field->text = slice_text(slice);
    } else {
        return false;
    }
    field->type = (enum record_type)type;
    return !slice->failed;
}

bool record_decode(struct slice *slice, struct record *record, struct record_field *fields) {
    *record = (struct record){.topic = slice_text(slice), .fields = fields};
    record->time = slice_number(slice);
    record->position = slice_number(slice);
    uint64_t count = slice_number(slice);
    if (count > RECORD_MOST_FIELDS) return false;
    for (; record->field_count < count; record->field_count++)
        if (!decode_field(slice, &fields[record->field_count])) return false;
    return !slice->failed;
}
