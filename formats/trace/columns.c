#include "formats/trace/columns.h"

#include "formats/base/array.h"
#include "formats/base/limits.h"
#include "formats/base/map.h"

enum field {
    FIELD_DEVICE,
    FIELD_FLAGS,
    FIELD_THREAD,
    FIELD_STACK,
    FIELD_SUBJECT,
    FIELD_ADDRESS,
    FIELD_NEW_ADDRESS,
    FIELD_SIZE,
    FIELD_VALUE_0,
    FIELD_VALUE_1,
    FIELD_VALUE_2,
    FIELD_TIME,
    FIELD_COUNT
};

enum { KIND_COUNT = 256, ADDRESS_ZERO = 0, ADDRESS_NEW = 1 };

struct allocation {
    uint64_t address, size;
};

/* What both sides expect of the next event. Only the difference from that is stored. */
struct prediction {
    struct last_of_kind {
        uint64_t device, flags, thread, subject, values[3];
    } last[KIND_COUNT];
    uint64_t time, new_address[256], allocated[256], reserved[256]; /* the three by device */
};

static bool has_totals(const struct event *event) {
    return (event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE) && event->flags & MEMORY_TOTALS;
}

/* Needs the event's kind, device, flags and size. */
static inline void predict_values(const struct prediction *prediction, const struct event *event, uint64_t *values) {
    for (int i = 0; i < 3; i++) values[i] = prediction->last[event->kind].values[i];
    if (event->kind != EVENT_ALLOCATE && event->kind != EVENT_FREE) return;
    bool allocates = event->kind == EVENT_ALLOCATE;
    values[0] =
        has_totals(event) ? prediction->allocated[event->device] + (allocates ? event->size : 0 - event->size) : 0;
    values[1] = has_totals(event) ? prediction->reserved[event->device] : 0;
    values[2] = allocates ? event->size : 0;
}

static inline void learn(struct prediction *prediction, const struct event *event) {
    /* Field by field: a wide copy of what was just stored in narrow pieces stalls the processor. */
    prediction->last[event->kind] = (struct last_of_kind){event->device,
                                                          event->flags,
                                                          event->thread,
                                                          event->subject,
                                                          {event->values[0], event->values[1], event->values[2]}};
    prediction->time = event->time;
    if (!has_totals(event)) return;
    prediction->allocated[event->device] = event->memory.allocated;
    prediction->reserved[event->device] = event->memory.reserved;
}

struct column {
    struct buffer bytes;
    size_t zeros; /* not yet written; those at the end never are */
};

struct column_encoder {
    struct buffer kinds;
    struct column *columns[KIND_COUNT];
    struct prediction prediction;
    ARRAY(struct allocation) allocations;
    struct map latest; /* from an address to its last allocation's number, from 1 */
};

struct column_encoder *column_encoder_create(void) {
    return memory_zeroed(1, sizeof(struct column_encoder));
}

void column_encoder_destroy(struct column_encoder *encoder) {
    if (!encoder) return;
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        for (size_t field = 0; encoder->columns[kind] && field < FIELD_COUNT; field++)
            buffer_clear(&encoder->columns[kind][field].bytes);
        free(encoder->columns[kind]);
    }
    buffer_clear(&encoder->kinds);
    array_clear(&encoder->allocations);
    map_clear(&encoder->latest);
    free(encoder);
}

size_t column_encoder_count(const struct column_encoder *encoder) { return encoder->kinds.size; }

static inline void put(struct column *column, uint64_t number) {
    if (!number) {
        column->zeros++;
        return;
    }
    if (column->zeros) {
        memset(buffer_room(&column->bytes, column->zeros), 0, column->zeros);
        column->bytes.size += column->zeros;
        column->zeros = 0;
    }
    buffer_put_number(&column->bytes, number);
}

/* Returns the size of the allocation that it referred to, or 0. */
static uint64_t put_address(struct column_encoder *encoder, struct column *columns, const struct event *event) {
    uint64_t number = event->address ? map_get(&encoder->latest, event->address) : 0;
    if (number) {
        put(&columns[FIELD_ADDRESS], ADDRESS_NEW + 1 + encoder->allocations.count - number);
        return encoder->allocations.items[number - 1].size;
    }
    put(&columns[FIELD_ADDRESS], event->address ? ADDRESS_NEW : ADDRESS_ZERO);
    if (!event->address) return 0;
    put(&columns[FIELD_NEW_ADDRESS], zigzag(event->address - encoder->prediction.new_address[event->device]));
    encoder->prediction.new_address[event->device] = event->address;
    return 0;
}

void column_encoder_add(struct column_encoder *encoder, const struct event *event) {
    if (!encoder->columns[event->kind])
        encoder->columns[event->kind] = memory_zeroed(FIELD_COUNT, sizeof(struct column));
    struct column *columns = encoder->columns[event->kind];
    const struct last_of_kind *last = &encoder->prediction.last[event->kind];
    buffer_append(&encoder->kinds, &event->kind, 1);
    put(&columns[FIELD_DEVICE], event->device ^ last->device);
    put(&columns[FIELD_FLAGS], event->flags ^ last->flags);
    put(&columns[FIELD_THREAD], event->thread ^ last->thread);
    put(&columns[FIELD_STACK], event->stack);
    put(&columns[FIELD_SUBJECT], zigzag((uint64_t)event->subject - last->subject));
    uint64_t known_size = put_address(encoder, columns, event);
    put(&columns[FIELD_SIZE], event->kind == EVENT_FREE ? event->size ^ known_size : event->size);
    uint64_t expected[3];
    predict_values(&encoder->prediction, event, expected);
    for (int i = 0; i < 3; i++) put(&columns[FIELD_VALUE_0 + i], zigzag(event->values[i] - expected[i]));
    put(&columns[FIELD_TIME], zigzag(event->time - encoder->prediction.time));
    learn(&encoder->prediction, event);
    if (event->kind != EVENT_ALLOCATE) return;
    *array_push(&encoder->allocations) = (struct allocation){event->address, event->size};
    map_put(&encoder->latest, event->address, encoder->allocations.count);
}

size_t column_encoder_finish(struct column_encoder *encoder, struct buffer *buffer) {
    buffer_put_number(buffer, encoder->kinds.size);
    buffer_append(buffer, encoder->kinds.bytes, encoder->kinds.size);
    size_t times = 0;
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        times = buffer->size;
        for (size_t kind = 0; kind < KIND_COUNT; kind++) {
            if (!encoder->columns[kind]) continue;
            struct column *column = &encoder->columns[kind][field];
            if (column->bytes.size) {
                buffer_put_number(buffer, column->bytes.size);
                buffer_put_number(buffer, kind);
                buffer_put_number(buffer, field);
                buffer_append(buffer, column->bytes.bytes, column->bytes.size);
            }
            column->bytes.size = column->zeros = 0;
        }
    }
    buffer_put_number(buffer, 0);
    encoder->kinds.size = encoder->allocations.count = 0;
    map_empty(&encoder->latest);
    memset(&encoder->prediction, 0, sizeof encoder->prediction);
    return times;
}

struct column_decoder {
    struct slice kinds, columns[KIND_COUNT][FIELD_COUNT];
    struct prediction prediction;
    ARRAY(struct allocation) allocations;
};

struct column_decoder *column_decoder_create(void) {
    return memory_zeroed(1, sizeof(struct column_decoder));
}

void column_decoder_destroy(struct column_decoder *decoder) {
    if (decoder) array_clear(&decoder->allocations);
    free(decoder);
}

bool column_decoder_start(struct column_decoder *decoder, struct slice *slice) {
    memset(decoder->columns, 0, sizeof decoder->columns);
    memset(&decoder->prediction, 0, sizeof decoder->prediction);
    decoder->allocations.count = 0;
    decoder->kinds = slice_take(slice, slice_number(slice));
    for (uint64_t size; (size = slice_number(slice));) {
        uint64_t kind = slice_number(slice), field = slice_number(slice);
        struct slice column = slice_take(slice, size);
        if (slice->failed) break;
        if (kind < KIND_COUNT && field < FIELD_COUNT) decoder->columns[kind][field] = column;
    }
    if (slice->failed || slice_left(&decoder->kinds) > LIMIT_CHUNK_EVENTS) {
        decoder->kinds = (struct slice){0};
        return false;
    }
    array_reserve(&decoder->allocations, slice_left(&decoder->kinds));
    return true;
}

static inline uint64_t take(struct slice *column) { return column->next == column->end ? 0 : slice_number(column); }

static inline uint64_t take_address(struct column_decoder *decoder, struct slice *columns, struct event *event) {
    uint64_t code = take(&columns[FIELD_ADDRESS]);
    if (code == ADDRESS_NEW) {
        event->address = decoder->prediction.new_address[event->device] += unzigzag(take(&columns[FIELD_NEW_ADDRESS]));
        return 0;
    }
    struct allocation earlier = {0};
    if (code != ADDRESS_ZERO && code - ADDRESS_NEW <= decoder->allocations.count)
        earlier = decoder->allocations.items[decoder->allocations.count - (code - ADDRESS_NEW)];
    event->address = earlier.address;
    return earlier.size;
}

size_t column_decoder_read(struct column_decoder *decoder, struct event *restrict events, size_t most) {
    size_t count = MINIMUM(most, slice_left(&decoder->kinds));
    for (size_t index = 0; index < count; index++) {
        struct event *event = &events[index];
        event->kind = *decoder->kinds.next++;
        struct slice *columns = decoder->columns[event->kind];
        const struct last_of_kind *last = &decoder->prediction.last[event->kind];
        event->device = (uint8_t)(last->device ^ take(&columns[FIELD_DEVICE]));
        event->flags = (uint16_t)(last->flags ^ take(&columns[FIELD_FLAGS]));
        event->thread = (uint32_t)(last->thread ^ take(&columns[FIELD_THREAD]));
        event->stack = (uint32_t)take(&columns[FIELD_STACK]);
        event->subject = (uint32_t)(last->subject + unzigzag(take(&columns[FIELD_SUBJECT])));
        uint64_t known_size = take_address(decoder, columns, event);
        event->size = take(&columns[FIELD_SIZE]) ^ (event->kind == EVENT_FREE ? known_size : 0);
        predict_values(&decoder->prediction, event, event->values);
        for (int i = 0; i < 3; i++) event->values[i] += unzigzag(take(&columns[FIELD_VALUE_0 + i]));
        event->time = decoder->prediction.time + unzigzag(take(&columns[FIELD_TIME]));
        learn(&decoder->prediction, event);
        if (event->kind == EVENT_ALLOCATE)
            decoder->allocations.items[decoder->allocations.count++] = (struct allocation){event->address, event->size};
    }
    return count;
}
