/* Writes a pickle of plain data in protocol 2, with only the opcodes that the viewer's own reader knows. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/map.h"

#include <stdio.h>

struct pickler {
    FILE *stream;
    struct buffer pending;
    struct map memo;  /* from a caller's key to 1 + the index */
    struct map words; /* the same, from a constant's address */
    uint32_t memo_count;
};

/* How far a list has come. Zeroed is its start. */
struct pickler_list {
    size_t batch;
};

void pickler_begin(struct pickler *pickler, FILE *stream);
void pickler_end(struct pickler *pickler);

/* The viewer reads none of these three; they are for pickles that only Python reads. */
void pickler_signed(struct pickler *pickler, int64_t number);
void pickler_float(struct pickler *pickler, double number);
void pickler_none(struct pickler *pickler);

void pickler_boolean(struct pickler *pickler, bool value);
void pickler_pair(struct pickler *pickler, uint64_t first, uint64_t second);
/* Any bytes; those that are not valid text are spelt out. */
void pickler_text(struct pickler *pickler, const char *text);
/* A constant, which is written once and then referred to. */
void pickler_word(struct pickler *pickler, const char *word);
/* A key of a dict, and its value. */
void pickler_field(struct pickler *pickler, const char *key, uint64_t number);
void pickler_word_field(struct pickler *pickler, const char *key, const char *word);

/* Between these two come keys and values in turn. */
void pickler_begin_dict(struct pickler *pickler);
void pickler_end_dict(struct pickler *pickler);
/* Call pickler_item() before each of a list's items. */
struct pickler_list pickler_begin_list(struct pickler *pickler);
void pickler_item(struct pickler *pickler, struct pickler_list *list);
void pickler_end_list(struct pickler *pickler, const struct pickler_list *list);

/* Refers to the value that was remembered under `key`, and returns whether there was one. */
bool pickler_recall(struct pickler *pickler, uint64_t key);
/* Remembers the value that was just finished. */
void pickler_remember(struct pickler *pickler, uint64_t key);
