#include "formats/base/buffer.h"
#include "formats/base/text.h"
#include "formats/event/event.h"
#include "formats/event/facts.h"
#include "formats/import/dumps.h"
#include "formats/import/limits.h"
#include "formats/import/profiler_rows.h"

#include <stdio.h>
#include <strings.h>
#include <yajl/yajl_parse.h>

enum key {
    KEY_NONE,
    KEY_PHASE,
    KEY_CATEGORY,
    KEY_NAME,
    KEY_PROCESS,
    KEY_THREAD,
    KEY_TIME,
    KEY_DURATION,
    KEY_BYTES,
    KEY_ADDRESS,
    KEY_ALLOCATED,
    KEY_RESERVED,
    KEY_DEVICE_TYPE,
    KEY_DEVICE,
    KEY_SEQUENCE,
    KEY_CALL_STACK,
    KEY_ID,
    KEY_CAPACITY,
    KEY_RANK,
    KEY_WORLD_SIZE,
    KEY_HOST,
    KEY_EVENTS,
    KEY_DEVICES,
    KEY_DISTRIBUTED,
    KEY_ARGUMENTS,
    KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {
    "",
    "ph",
    "cat",
    "name",
    "pid",
    "tid",
    "ts",
    "dur",
    "Bytes",
    "Addr",
    "Total Allocated",
    "Total Reserved",
    "Device Type",
    "Device Id",
    "Sequence number",
    "Call stack",
    "id",
    "totalGlobalMem",
    "rank",
    "world_size",
    "host_name",
    "traceEvents",
    "deviceProperties",
    "distributedInfo",
    "args",
};

/* The numbers of c10::DeviceType. */
enum {
    TYPE_CPU = 0,
    TYPE_CUDA = 1,
    TYPE_MKLDNN = 2,
    TYPE_IDEEP = 5,
    TYPE_HIP = 6,
    TYPE_XPU = 12,
    TYPE_MPS = 13,
    TYPE_HPU = 15,
    TYPE_MTIA = 19,
    TYPE_PRIVATE = 20
};

struct parser {
    struct profiler_rows *rows;
    struct error *error;
    uint32_t depth, item_depth; /* an item is an event or a device: an object in one of the top-level lists */
    enum key section, key;
    bool in_arguments, moved, refused;
    uint32_t present;
    struct buffer values[KEY_COUNT];
    uint64_t text_bytes;
};

bool profiler_recognise(const uint8_t *bytes, size_t size) {
    size_t at = size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
    while (at < size && bytes[at] && strchr(" \t\r\n", bytes[at])) at++;
    return at < size && (bytes[at] == '{' || bytes[at] == '[');
}

static bool has(const struct parser *parser, enum key key) { return parser->present >> key & 1; }
static const char *text_of(struct parser *parser, enum key key) {
    return has(parser, key) ? buffer_text(&parser->values[key]) : "";
}

static int64_t integer_of(struct parser *parser, enum key key) {
    const char *text = text_of(parser, key);
    return *text == '-' ? strtoll(text, NULL, 10) : (int64_t)strtoull(text, NULL, 10);
}

/* Read as two integers, since a double cannot hold the nanoseconds of a time since 1970. */
static int64_t nanoseconds_of(struct parser *parser, enum key key) {
    static const int64_t most = INT64_MAX / 4000;
    const char *text = text_of(parser, key);
    char *end;
    int64_t whole = strtoll(text, &end, 10), fraction = 0;
    if (strpbrk(end, "eE")) {
        double number = strtod(text, NULL);
        return number > (double)-most && number < (double)most ? (int64_t)(number * 1000) : 0;
    }
    for (int scale = 100; *end && scale && end[1] >= '0' && end[1] <= '9'; scale /= 10)
        fraction += (*++end - '0') * scale;
    return MAXIMUM(MINIMUM(whole, most), -most) * 1000 + (*text == '-' ? -fraction : fraction);
}

static uint32_t word_of(struct parser *parser, enum key key) {
    struct catalog *words = &parser->rows->words;
    size_t before = words->strings.count;
    uint32_t word = catalog_intern_string(words, text_of(parser, key));
    if (words->strings.count != before) parser->text_bytes += parser->values[key].size + 32;
    return word;
}

static unsigned first_device_of(int64_t type) {
    switch (type) {
    case TYPE_CPU:
    case TYPE_MKLDNN:
    case TYPE_IDEEP: return DEVICE_CPU;
    case TYPE_CUDA:
    case TYPE_HIP: return DEVICE_FIRST_CUDA;
    case TYPE_XPU: return DEVICE_FIRST_XPU;
    case TYPE_MPS: return DEVICE_MPS;
    case TYPE_HPU: return DEVICE_FIRST_HPU;
    case TYPE_MTIA: return DEVICE_FIRST_MTIA;
    case TYPE_PRIVATE: return DEVICE_FIRST_PRIVATE;
    default: return DEVICE_FIRST_OTHER;
    }
}

static bool describe_memory(struct parser *parser, struct profiler_row *row) {
    int64_t type = integer_of(parser, KEY_DEVICE_TYPE), device = integer_of(parser, KEY_DEVICE);
    row->bytes = integer_of(parser, KEY_BYTES);
    row->address = (uint64_t)integer_of(parser, KEY_ADDRESS);
    row->allocated = (uint64_t)integer_of(parser, KEY_ALLOCATED);
    row->reserved = (uint64_t)integer_of(parser, KEY_RESERVED);
    if (row->address) row->flags |= PROFILER_ADDRESSED;
    if (has(parser, KEY_ALLOCATED) && !((row->allocated | row->reserved) >> 56)) row->flags |= PROFILER_TOTALS;
    if (!row->bytes || row->bytes < -((int64_t)1 << 56) || row->bytes > (int64_t)1 << 62) return false;
    unsigned first = first_device_of(type);
    if (first != DEVICE_CPU) {
        if (device < -1 || device >= device_type_count(first)) return false;
        row->device = (uint8_t)(first + MAXIMUM(device, 0));
        parser->rows->accelerator = (uint8_t)first;
        parser->rows->is_hip |= type == TYPE_HIP;
    }
    parser->rows->memory_events++;
    return true;
}

static bool is_node(const char *name) {
    if (text_starts_with(name, "autograd::engine::evaluate_function") || text_starts_with(name, "torch::autograd::"))
        return true;
    const char *ending = strstr(name, "Backward"); /* all that older releases show */
    return ending && !strchr(name, ':') && !ending[8 + strspn(ending + 8, "0123456789")];
}

static bool describe_slice(struct parser *parser, struct profiler_row *row) {
    const char *name = text_of(parser, KEY_NAME), *category = text_of(parser, KEY_CATEGORY);
    bool is_operator = !strcmp(category, "cpu_op") || !strcmp(category, "Operator");
    if (has(parser, KEY_SEQUENCE) && integer_of(parser, KEY_SEQUENCE) >= 0) row->flags |= PROFILER_SEQUENCED;
    if (text_starts_with(name, "nn.Module: "))
        row->kind = PROFILER_MODULE;
    else if (!strcmp(category, "python_function") && !text_starts_with(name, "<built-in"))
        row->kind = PROFILER_FUNCTION;
    else if (!strcmp(category, "user_annotation") ||
             (is_operator && (text_starts_with(name, "Optimizer.") || text_starts_with(name, "ProfilerStep#"))))
        row->kind = PROFILER_ANNOTATION;
    else if (is_operator && is_node(name))
        row->kind = PROFILER_NODE;
    else if (is_operator && (row->flags || *text_of(parser, KEY_CALL_STACK)))
        row->kind = PROFILER_OPERATOR;
    else
        return false;
    row->end = row->time + MAXIMUM(nanoseconds_of(parser, KEY_DURATION), 0);
    row->sequence = (uint64_t)integer_of(parser, KEY_SEQUENCE);
    row->name = row->kind == PROFILER_OPERATOR ? 0 : word_of(parser, KEY_NAME);
    row->call_stack = word_of(parser, KEY_CALL_STACK);
    return true;
}

static void end_event(struct parser *parser) {
    const char *name = text_of(parser, KEY_NAME);
    struct profiler_row row = {.time = nanoseconds_of(parser, KEY_TIME)};
    parser->rows->has_events |= has(parser, KEY_PHASE) || has(parser, KEY_TIME);
    parser->rows->kernels += !strcasecmp(text_of(parser, KEY_CATEGORY), "kernel");
    bool fails = !strcmp(name, "[OutOfMemory]");
    row.kind = fails ? PROFILER_OUT_OF_MEMORY : PROFILER_MEMORY;
    if (fails || !strcmp(name, "[memory]")
            ? !describe_memory(parser, &row)
            : strcmp(text_of(parser, KEY_PHASE), "X") != 0 || !describe_slice(parser, &row))
        return;
    row.process = word_of(parser, KEY_PROCESS);
    row.thread = word_of(parser, KEY_THREAD);
    profiler_rows_add(parser->rows, row);
}

static void end_device(struct parser *parser) {
    int64_t index = integer_of(parser, KEY_ID);
    if (index < 0 || index >= device_type_count(DEVICE_FIRST_CUDA)) return;
    char key[64];
    snprintf(key, sizeof key, ":%d" FACT_DEVICE_NAME, (int)index);
    catalog_set_fact(&parser->rows->words, key, text_of(parser, KEY_NAME));
    snprintf(key, sizeof key, ":%d" FACT_DEVICE_CAPACITY, (int)index);
    catalog_set_fact(&parser->rows->words, key, text_of(parser, KEY_CAPACITY));
}

static bool is_in_item(const struct parser *parser) {
    return (parser->section == KEY_EVENTS || parser->section == KEY_DEVICES) &&
           (parser->depth == parser->item_depth || (parser->in_arguments && parser->depth == parser->item_depth + 1));
}

static int on_key(void *context, const unsigned char *text, size_t size) {
    struct parser *parser = context;
    parser->moved = true;
    parser->key = KEY_NONE;
    if (parser->depth > parser->item_depth + 1) return true;
    enum key first = parser->in_arguments ? KEY_BYTES : KEY_PHASE, end = parser->in_arguments ? KEY_ID : KEY_COUNT;
    for (enum key key = first; size && key < end && !parser->key; key++)
        if (key_names[key][0] == (char)text[0] && strlen(key_names[key]) == size && !memcmp(key_names[key], text, size))
            parser->key = key;
    if (parser->depth == 1) parser->section = parser->key;
    return true;
}

static int on_text(void *context, const unsigned char *text, size_t size) {
    struct parser *parser = context;
    enum key key = parser->key;
    parser->moved = true;
    parser->key = KEY_NONE;
    if (!key) return true;
    const char *fact = NULL;
    if (parser->depth == 1 && key == KEY_HOST) fact = FACT_HOST;
    if (parser->depth == 2 && parser->section == KEY_DISTRIBUTED && (key == KEY_RANK || key == KEY_WORLD_SIZE))
        fact = key == KEY_RANK ? FACT_RANK : FACT_WORLD_SIZE;
    if (!fact && !is_in_item(parser)) return true;
    parser->values[key].size = 0;
    buffer_append(&parser->values[key], text, MINIMUM(size, LIMIT_STRING_BYTES));
    parser->present |= 1U << key;
    if (fact) catalog_set_fact(&parser->rows->words, fact, text_of(parser, key));
    return true;
}

static int on_number(void *context, const char *text, size_t size) {
    return on_text(context, (const unsigned char *)text, size);
}
static int on_null(void *context) { return ((struct parser *)context)->moved = true; }
static int on_boolean(void *context, int value) {
    return on_text(context, (const unsigned char *)(value ? "1" : "0"), 1);
}

static int refuse(struct parser *parser, const char *what, int limit, const char *unit) {
    parser->refused = true;
    return error_set(parser->error, "the JSON %s over %d %s, which is past our limit", what, limit, unit);
}

static int on_open(void *context) {
    struct parser *parser = context;
    parser->moved = true;
    if (++parser->depth == parser->item_depth) parser->present = 0;
    if (parser->depth == parser->item_depth + 1) parser->in_arguments = parser->key == KEY_ARGUMENTS;
    parser->key = KEY_NONE;
    return parser->depth <= LIMIT_NESTING || refuse(parser, "is nested", LIMIT_NESTING, "deep");
}

static int on_open_list(void *context) {
    struct parser *parser = context;
    if (!parser->depth) { /* Chrome's format also allows the events alone */
        parser->item_depth = 2;
        parser->section = KEY_EVENTS;
    }
    parser->rows->has_events |= parser->depth == 1 && parser->key == KEY_EVENTS;
    return on_open(context);
}

static int on_close(void *context) {
    struct parser *parser = context;
    parser->moved = true;
    if (parser->depth == parser->item_depth + 1) parser->in_arguments = false;
    if (parser->depth == parser->item_depth && parser->section == KEY_EVENTS) end_event(parser);
    if (parser->depth == parser->item_depth && parser->section == KEY_DEVICES) end_device(parser);
    parser->depth--;
    parser->key = KEY_NONE;
    return parser->text_bytes <= LIMIT_DUMP_TEXT_BYTES ||
           refuse(parser, "has different names that take", LIMIT_DUMP_TEXT_BYTES >> 20, "MiB");
}

/* A job that dies as it exports leaves a file that ends early, and what came before is still worth reading. */
static bool stop_early(struct parser *parser, yajl_handle handle, const struct source *source) {
    if (parser->refused) return false;
    const struct error *failure = source_failure(source);
    if (failure && !source_is_damaged(source)) return error_set(parser->error, "%s", failure->message);
    parser->rows->cut_short = true;
    if (parser->rows->memory_events) return true;
    if (failure) return error_set(parser->error, "%s", failure->message);
    unsigned char *message = yajl_get_error(handle, false, NULL, 0);
    error_set(parser->error, "it starts like a torch.profiler trace, but is not valid JSON: %.*s",
              (int)strcspn((char *)message, "\n"), message);
    yajl_free_error(handle, message);
    return false;
}

static bool parse(struct parser *parser, yajl_handle handle, struct source *source) {
    if (source_fill(source, 3) && *source->next == 0xef) source->next += 3;
    size_t stalled = 0; /* yajl holds a token whole, however long it grows */
    for (; source_fill(source, SOURCE_WINDOW) || source_left(source); source->next = source->end) {
        parser->moved = false;
        if (yajl_parse(handle, source->next, source_left(source)) != yajl_status_ok)
            return stop_early(parser, handle, source);
        stalled = parser->moved ? 0 : stalled + source_left(source);
        if (stalled >= LIMIT_DUMP_TOKEN_BYTES)
            return refuse(parser, "has a string or number of", LIMIT_DUMP_TOKEN_BYTES >> 20, "MiB");
    }
    return (yajl_complete_parse(handle) == yajl_status_ok && !source_failure(source)) ||
           stop_early(parser, handle, source);
}

bool profiler_read(struct profiler_rows *rows, struct source *source, struct error *error) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_text,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open_list,
                                             .yajl_end_array = on_close};
    profiler_rows_init(rows);
    struct parser parser = {.rows = rows, .error = error, .item_depth = 3};
    yajl_handle handle = yajl_alloc(&callbacks, NULL, &parser);
    yajl_config(handle, yajl_dont_validate_strings, 1); /* names hold whatever bytes the program gave them */
    bool done = parse(&parser, handle, source);
    yajl_free(handle);
    for (size_t key = 0; key < KEY_COUNT; key++) buffer_clear(&parser.values[key]);
    return done;
}
