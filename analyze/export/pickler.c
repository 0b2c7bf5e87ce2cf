#include "analyze/export/pickler.h"

#include "formats/cli/display.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_ITEMS = 1000, FLUSH_BYTES = 1 << 16 };

static void put(struct pickler *pickler, const char *opcodes, uint64_t argument, size_t size) {
    argument = htole64(argument);
    buffer_append(&pickler->pending, opcodes, strlen(opcodes));
    buffer_append(&pickler->pending, &argument, size);
}

static void flush(struct pickler *pickler) {
    fwrite(pickler->pending.bytes, 1, pickler->pending.size, pickler->stream);
    pickler->pending.size = 0;
}

void pickler_begin(struct pickler *pickler, FILE *stream) {
    *pickler = (struct pickler){.stream = stream};
    put(pickler, "\x80", 2, 1);
}

void pickler_end(struct pickler *pickler) {
    put(pickler, ".", 0, 0);
    flush(pickler);
    buffer_clear(&pickler->pending);
    map_clear(&pickler->memo);
    map_clear(&pickler->words);
}

static void pickler_integer(struct pickler *pickler, uint64_t number) {
    if (number <= UINT8_MAX) {
        put(pickler, "K", number, 1);
    } else if (number <= INT32_MAX) {
        put(pickler, "J", number, 4);
    } else {
        size_t size = (size_t)(64 - __builtin_clzll(number)) / 8 + 1; /* with room for a clear sign bit */
        put(pickler, "\x8a", size, 1);
        put(pickler, "", number, size > 8 ? 8 : size);
        if (size > 8) put(pickler, "", 0, 1);
    }
}

void pickler_signed(struct pickler *pickler, int64_t number) {
    if (number >= 0)
        pickler_integer(pickler, (uint64_t)number);
    else
        put(pickler, "\x8a\x08", (uint64_t)number, 8);
}

void pickler_float(struct pickler *pickler, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    put(pickler, "G", __builtin_bswap64(bits), 8);
}

void pickler_none(struct pickler *pickler) { put(pickler, "N", 0, 0); }

void pickler_boolean(struct pickler *pickler, bool value) { put(pickler, value ? "\x88" : "\x89", 0, 0); }

void pickler_pair(struct pickler *pickler, uint64_t first, uint64_t second) {
    pickler_integer(pickler, first);
    pickler_integer(pickler, second);
    put(pickler, "\x86", 0, 0);
}

void pickler_text(struct pickler *pickler, const char *text) {
    char *safe = display_safe(text);
    put(pickler, "X", strlen(safe), 4);
    put(pickler, safe, 0, 0);
    free(safe);
}

static bool recall(struct pickler *pickler, const struct map *map, uint64_t key) {
    uint64_t place = map_get(map, key);
    if (place) put(pickler, place <= 256 ? "h" : "j", place - 1, place <= 256 ? 1 : 4);
    return place;
}

static void remember(struct pickler *pickler, struct map *map, uint64_t key) {
    put(pickler, "r", pickler->memo_count, 4);
    map_put(map, key, ++pickler->memo_count);
}

bool pickler_recall(struct pickler *pickler, uint64_t key) { return recall(pickler, &pickler->memo, key); }
void pickler_remember(struct pickler *pickler, uint64_t key) { remember(pickler, &pickler->memo, key); }

void pickler_word(struct pickler *pickler, const char *word) {
    if (recall(pickler, &pickler->words, (uintptr_t)word)) return;
    pickler_text(pickler, word);
    remember(pickler, &pickler->words, (uintptr_t)word);
}

void pickler_field(struct pickler *pickler, const char *key, uint64_t number) {
    pickler_word(pickler, key);
    pickler_integer(pickler, number);
}

void pickler_word_field(struct pickler *pickler, const char *key, const char *word) {
    pickler_word(pickler, key);
    pickler_word(pickler, word);
}

void pickler_begin_dict(struct pickler *pickler) { put(pickler, "}(", 0, 0); }

void pickler_end_dict(struct pickler *pickler) {
    put(pickler, "u", 0, 0);
    if (pickler->pending.size >= FLUSH_BYTES) flush(pickler);
}

struct pickler_list pickler_begin_list(struct pickler *pickler) {
    put(pickler, "]", 0, 0);
    return (struct pickler_list){0};
}

void pickler_item(struct pickler *pickler, struct pickler_list *list) {
    if (list->batch % BATCH_ITEMS == 0) put(pickler, list->batch ? "e(" : "(", 0, 0);
    list->batch++;
}

void pickler_end_list(struct pickler *pickler, const struct pickler_list *list) {
    if (list->batch) put(pickler, "e", 0, 0);
}
