/* rank_R_memory_stats.yaml and .pickle, which hold the same mapping. */
#include "analyze/stats/files.h"

#include "analyze/table/escape.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <yajl/yajl_tree.h>

/* A user's attribute that is no number or text comes as JSON, under a name that starts with this. */
#define JSON_PREFIX "json:"

enum { LONGEST_JSON = 4096 /* which bounds how deep it can nest */ };

/* How one of the two formats spells things. A container's items come between `open` and `close`. */
struct syntax {
    void (*entry)(struct buffer *out, const char *key, bool is_empty);
    void (*name)(struct buffer *out, const char *name);
    void (*scalar)(struct buffer *out, const struct record_field *field);
    void (*word)(struct buffer *out, yajl_type which); /* null, true or false */
    const char *open_list, *close_list, *open_mapping, *close_mapping, *between_items, *after_key, *close_entry;
};

struct dump {
    const struct profile *profile;
    const struct syntax *syntax;
    struct buffer out;
    FILE *stream;
};

static void yaml_entry(struct buffer *out, const char *key, bool is_empty) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    key[strspn(key, plain)] ? display_quote(out, key) : buffer_print(out, "%s", key);
    buffer_print(out, is_empty ? ": {}" : ":");
}

static void yaml_name(struct buffer *out, const char *name) {
    buffer_print(out, "\n  ");
    escape_yaml_key(out, name);
    buffer_print(out, ": ");
}

static void yaml_scalar(struct buffer *out, const struct record_field *field) {
    if (field->type == RECORD_INTEGER)
        buffer_print(out, "%" PRId64, field->integer);
    else if (field->type == RECORD_TEXT)
        display_quote(out, field->text);
    else if (isfinite(field->number))
        escape_number(out, field->number);
    else
        buffer_print(out, isnan(field->number) ? ".nan" : field->number > 0 ? ".inf" : "-.inf");
}

static void yaml_word(struct buffer *out, yajl_type which) {
    buffer_print(out, which == yajl_t_true ? "true" : which == yajl_t_false ? "false" : "null");
}

static void put_bytes(struct buffer *out, uint64_t value, unsigned count) {
    for (unsigned i = 0; i < count; i++) buffer_append(out, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

static void pickle_name(struct buffer *out, const char *text) {
    struct buffer valid = {0};
    for (const char *start = text; *text; start = text)
        character_take(&text) == CHARACTER_INVALID ? buffer_print(&valid, "\ufffd")
                                                   : buffer_append(&valid, start, (size_t)(text - start));
    buffer_print(out, "X");
    put_bytes(out, valid.size, 4);
    buffer_append(out, valid.bytes, valid.size);
    buffer_clear(&valid);
}

static void pickle_entry(struct buffer *out, const char *key, bool is_empty) {
    (void)is_empty;
    pickle_name(out, key);
    buffer_print(out, "}(");
}

static void pickle_scalar(struct buffer *out, const struct record_field *field) {
    if (field->type == RECORD_TEXT) {
        pickle_name(out, field->text);
        return;
    }
    buffer_print(out, field->type == RECORD_INTEGER ? "\x8a\x08" : "G");
    put_bytes(
        out, field->type == RECORD_INTEGER ? (uint64_t)field->integer : __builtin_bswap64((uint64_t)field->integer), 8);
}

static void pickle_word(struct buffer *out, yajl_type which) {
    buffer_print(out, which == yajl_t_true ? "\x88" : which == yajl_t_false ? "\x89" : "N");
}

static const struct syntax yaml = {yaml_entry, yaml_name, yaml_scalar, yaml_word, "[", "]", "{", "}", ", ", ": ", "\n"};
static const struct syntax pickle = {pickle_entry, pickle_name, pickle_scalar, pickle_word, "](", "e", "}(", "u",
                                     "",           "",          "us"};

static void put_text(struct dump *dump, const char *text) {
    dump->syntax->scalar(&dump->out, &(struct record_field){.type = RECORD_TEXT, .text = text});
}

static void put_json(struct dump *dump, yajl_val value) {
    const struct syntax *syntax = dump->syntax;
    bool is_mapping = YAJL_IS_OBJECT(value);
    if (is_mapping || YAJL_IS_ARRAY(value)) {
        buffer_print(&dump->out, "%s", is_mapping ? syntax->open_mapping : syntax->open_list);
        for (size_t i = 0; i < (is_mapping ? value->u.object.len : value->u.array.len); i++) {
            if (i) buffer_print(&dump->out, "%s", syntax->between_items);
            if (is_mapping) put_text(dump, value->u.object.keys[i]);
            if (is_mapping) buffer_print(&dump->out, "%s", syntax->after_key);
            put_json(dump, is_mapping ? value->u.object.values[i] : value->u.array.values[i]);
        }
        buffer_print(&dump->out, "%s", is_mapping ? syntax->close_mapping : syntax->close_list);
    } else if (YAJL_IS_STRING(value)) {
        put_text(dump, value->u.string);
    } else if (YAJL_IS_INTEGER(value)) {
        syntax->scalar(&dump->out, &(struct record_field){.type = RECORD_INTEGER, .integer = value->u.number.i});
    } else if (YAJL_IS_NUMBER(value)) {
        syntax->scalar(&dump->out, &(struct record_field){.type = RECORD_NUMBER, .number = value->u.number.d});
    } else {
        syntax->word(&dump->out, value ? value->type : yajl_t_null);
    }
}

static void put_field(struct dump *dump, const struct record_field *field) {
    bool is_json = field->type == RECORD_TEXT && text_starts_with(field->name, JSON_PREFIX);
    dump->syntax->name(&dump->out, field->name + (is_json ? strlen(JSON_PREFIX) : 0));
    if (is_json) {
        yajl_val value = strlen(field->text) <= LONGEST_JSON ? yajl_tree_parse(field->text, NULL, 0) : NULL;
        put_json(dump, value);
        yajl_tree_free(value);
    } else {
        dump->syntax->scalar(&dump->out, field);
    }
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
    bool is_end = record_is_end(record), has_peak = is_end && call->peak != UNKNOWN, is_empty = !has_peak;
    for (size_t i = 0; i < record->field_count; i++) is_empty &= *record->fields[i].name == '@';

    char *key = text_format("%d.%s.%" PRId64 ".%s", process->rank, call_name(dump->profile, call), call->number,
                            is_end ? "end" : "start");
    dump->syntax->entry(&dump->out, key, is_empty);
    free(key);
    if (has_peak) put_field(dump, &(struct record_field){"call_peak_allocated", RECORD_INTEGER, .integer = call->peak});
    for (size_t i = 0; i < record->field_count; i++)
        if (*record->fields[i].name != '@') put_field(dump, &record->fields[i]);
    buffer_print(&dump->out, "%s", dump->syntax->close_entry);
    fwrite(dump->out.bytes, 1, dump->out.size, dump->stream);
    dump->out.size = 0;
    return true;
}

static void write_entries(const struct profile *profile, const struct syntax *syntax, FILE *stream) {
    struct dump dump = {profile, syntax, .stream = stream};
    trace_process_records(profile->process->trace, TOPIC_ENTRY, put_entry, &dump);
    buffer_clear(&dump.out);
}

void entries_write_yaml(const struct profile *profile, FILE *stream) { write_entries(profile, &yaml, stream); }

void entries_write_pickle(const struct profile *profile, FILE *stream) {
    fputs("\x80\x02}", stream);
    write_entries(profile, &pickle, stream);
    fputs(".", stream);
}
