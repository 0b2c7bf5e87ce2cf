/* Words and columns that the explaining reports share. */
#pragma once

#include "analyze/replay/groups.h"
#include "analyze/report/phrases.h"

/* People see one column, and data formats three. */
#define LINE_COLUMNS                                                                                                   \
    {"allocated_at", COLUMN_PATH, "The innermost line of your own code", COLUMN_PEOPLE_ONLY},                          \
        {"file", COLUMN_PATH, "The file of the innermost line of your own code", COLUMN_DATA_ONLY},                    \
        {"line", COLUMN_INTEGER, "Its number", COLUMN_DATA_ONLY}, {                                                    \
        "function", COLUMN_TEXT, "Its function", COLUMN_DATA_ONLY                                                      \
    }

/* Fills the cells of LINE_COLUMNS. */
void row_source_line(struct row *row, const struct process *process, uint32_t frame);
/* The same, where people are to see `name`. */
void row_named_line(struct row *row, const struct process *process, uint32_t frame, const char *name);

/* A path's last part. */
const char *wording_base_name(const char *path);
/* "37%", or "under 1%". */
struct phrase wording_percent(uint64_t part, uint64_t whole);
/* The user's line, and a library's too where that one did the work: "train.py:9 in main (through loss.py:40 in f)". */
struct phrase wording_place(const struct process *process, uint32_t stack);
/* "activation 3.0 GiB, parameter 1.0 GiB, optimizer 0.5 GiB": the largest few. */
struct phrase wording_categories(const uint64_t *categories, enum unit unit);
