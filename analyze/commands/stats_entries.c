/* rank_R_memory_stats.yaml and .pickle, which hold the same mapping. */
#include "analyze/commands/stats_files.h"

#include "analyze/document/escape.h"
#include "analyze/export/pickler.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <yajl/yajl_tree.h>

enum { LONGEST_JSON = 4096 /* which bounds how deep it can nest */ };

struct dump {
    const struct profile *profile;
    void (*write)(struct dump *dump, const char *key, const struct record *entry);
    FILE *stream;
    struct pickler pickler;
};

static struct record_field scalar_of(yajl_val value) {
    if (YAJL_IS_STRING(value)) return (struct record_field){.type = RECORD_TEXT, .text = value->u.string};
    if (YAJL_IS_INTEGER(value)) return (struct record_field){.type = RECORD_INTEGER, .integer = value->u.number.i};
    return (struct record_field){.type = RECORD_NUMBER, .number = value->u.number.d};
}

static bool holds_json(const struct record_field *field) {
    return field->type == RECORD_TEXT && text_starts_with(field->name, JSON_PREFIX);
}

static const char *name_of(const struct record_field *field) {
    return field->name + (holds_json(field) ? strlen(JSON_PREFIX) : 0);
}

/* NULL, which is written as null, if it is no JSON after all. */
static yajl_val parse_json(const struct record_field *field) {
    return holds_json(field) && strlen(field->text) <= LONGEST_JSON ? yajl_tree_parse(field->text, NULL, 0) : NULL;
}

static void yaml_scalar(struct buffer *out, struct record_field field) {
    if (field.type == RECORD_INTEGER)
        buffer_print(out, "%" PRId64, field.integer);
    else if (field.type == RECORD_TEXT)
        display_quote(out, field.text);
    else if (isfinite(field.number))
        escape_number(out, field.number);
    else
        buffer_print(out, isnan(field.number) ? ".nan" : field.number > 0 ? ".inf" : "-.inf");
}

static void yaml_json(struct buffer *out, yajl_val value) {
    bool is_mapping = YAJL_IS_OBJECT(value);
    if (is_mapping || YAJL_IS_ARRAY(value)) {
        buffer_print(out, is_mapping ? "{" : "[");
        for (size_t i = 0; i < (is_mapping ? value->u.object.len : value->u.array.len); i++) {
            if (i) buffer_print(out, ", ");
            if (is_mapping) display_quote(out, value->u.object.keys[i]);
            if (is_mapping) buffer_print(out, ": ");
            yaml_json(out, is_mapping ? value->u.object.values[i] : value->u.array.values[i]);
        }
        buffer_print(out, is_mapping ? "}" : "]");
    } else if (YAJL_IS_STRING(value) || YAJL_IS_NUMBER(value)) {
        yaml_scalar(out, scalar_of(value));
    } else {
        buffer_print(out, YAJL_IS_TRUE(value) ? "true" : YAJL_IS_FALSE(value) ? "false" : "null");
    }
}

static void yaml_entry(struct dump *dump, const char *key, const struct record *entry) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    struct buffer out = {0};
    key[strspn(key, plain)] ? display_quote(&out, key) : buffer_print(&out, "%s", key);
    buffer_print(&out, entry->field_count ? ":" : ": {}");
    for (const struct record_field *field = entry->fields; field < entry->fields + entry->field_count; field++) {
        buffer_print(&out, "\n  ");
        escape_yaml_key(&out, name_of(field));
        buffer_print(&out, ": ");
        yajl_val json = parse_json(field);
        holds_json(field) ? yaml_json(&out, json) : yaml_scalar(&out, *field);
        yajl_tree_free(json);
    }
    fprintf(dump->stream, "%s\n", buffer_text(&out));
    buffer_clear(&out);
}

static void pickle_scalar(struct pickler *pickler, struct record_field field) {
    switch (field.type) {
    case RECORD_INTEGER: pickler_signed(pickler, field.integer); break;
    case RECORD_NUMBER: pickler_float(pickler, field.number); break;
    default: pickler_text(pickler, field.text);
    }
}

static void pickle_json(struct pickler *pickler, yajl_val value) {
    if (YAJL_IS_OBJECT(value)) {
        pickler_begin_dict(pickler);
        for (size_t i = 0; i < value->u.object.len; i++) {
            pickler_text(pickler, value->u.object.keys[i]);
            pickle_json(pickler, value->u.object.values[i]);
        }
        pickler_end_dict(pickler);
    } else if (YAJL_IS_ARRAY(value)) {
        struct pickler_list list = pickler_begin_list(pickler);
        for (size_t i = 0; i < value->u.array.len; i++) {
            pickler_item(pickler, &list);
            pickle_json(pickler, value->u.array.values[i]);
        }
        pickler_end_list(pickler, &list);
    } else if (YAJL_IS_STRING(value) || YAJL_IS_NUMBER(value)) {
        pickle_scalar(pickler, scalar_of(value));
    } else {
        YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value) ? pickler_boolean(pickler, YAJL_IS_TRUE(value))
                                                    : pickler_none(pickler);
    }
}

static void pickle_entry(struct dump *dump, const char *key, const struct record *entry) {
    struct pickler *pickler = &dump->pickler;
    pickler_text(pickler, key);
    pickler_begin_dict(pickler);
    for (const struct record_field *field = entry->fields; field < entry->fields + entry->field_count; field++) {
        pickler_text(pickler, name_of(field));
        yajl_val json = parse_json(field);
        holds_json(field) ? pickle_json(pickler, json) : pickle_scalar(pickler, *field);
        yajl_tree_free(json);
    }
    pickler_end_dict(pickler);
}

/* A function that is listed only under `fsdp` gets its log, and no entries. */
static bool has_entries(const struct process *process, const char *function) {
    return configured_for(process, CONFIG_CPU_FUNCTIONS, function) ||
           configured_for(process, CONFIG_CUDA_FUNCTIONS, function) ||
           configured_for(process, CONFIG_HISTORY_FUNCTIONS, function);
}

bool entries_exist(const struct profile *profile) {
    array_each (function, &profile->functions) {
        if (function->collected && has_entries(profile->process, function->name)) return true;
    }
    return false;
}

static bool put_entry(const struct record *record, void *context) {
    struct dump *dump = context;
    const struct process *process = dump->profile->process;
    const struct collected_call *call = profile_call_of(dump->profile, record);
    if (!call || !has_entries(process, call_name(dump->profile, call))) return true;
    struct record_field *fields = memory_zeroed(record->field_count + 1, sizeof *fields);
    struct record entry = {.fields = fields};
    if (record_is_end(record) && call->peak != UNKNOWN)
        fields[entry.field_count++] =
            (struct record_field){"call_peak_allocated", RECORD_INTEGER, .integer = call->peak};
    for (size_t i = 0; i < record->field_count; i++)
        if (*record->fields[i].name != '@') fields[entry.field_count++] = record->fields[i];
    char *key = text_format("%d.%s.%" PRId64 ".%s", process->rank, call_name(dump->profile, call), call->number,
                            record_is_end(record) ? "end" : "start");
    dump->write(dump, key, &entry);
    free(key);
    free(fields);
    return true;
}

void entries_write_yaml(const struct profile *profile, FILE *stream) {
    trace_process_records(profile->process->trace, TOPIC_ENTRY, put_entry, &(struct dump){profile, yaml_entry, stream});
}

void entries_write_pickle(const struct profile *profile, FILE *stream) {
    struct dump dump = {profile, pickle_entry};
    pickler_begin(&dump.pickler, stream);
    pickler_begin_dict(&dump.pickler);
    trace_process_records(profile->process->trace, TOPIC_ENTRY, put_entry, &dump);
    pickler_end_dict(&dump.pickler);
    pickler_end(&dump.pickler);
}
