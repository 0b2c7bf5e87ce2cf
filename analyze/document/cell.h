/* How people see a table's columns and cells, in print and in memview. Callers free every `char *`; each is safe text
 * (see formats/cli/display.h). */
#pragma once

#include "analyze/document/document.h"

static inline bool column_holds_text(enum column_type type) { return type <= COLUMN_PATH; }
static inline bool column_holds_bytes(enum column_type type) { return type == COLUMN_BYTES || type == COLUMN_CHANGE; }
static inline bool column_holds_number(enum column_type type) {
    return type >= COLUMN_NUMBER && type <= COLUMN_SECONDS;
}
static inline bool column_aligns_right(enum column_type type) {
    return !column_holds_text(type) && type != COLUMN_BOOLEAN;
}

/* False for COLUMN_DATA_ONLY, and for an empty COLUMN_HIDE_EMPTY. It reads every row. */
bool column_is_shown(const struct table *table, size_t column);
/* `unit`, or for UNIT_AUTO the one that suits the table's largest size, so that its columns can be compared. */
enum unit table_unit(const struct table *table, enum unit unit);
/* Below, `unit` is what table_unit() gave. "MiB", "%" or "s"; "" where there is none, or the name says it. */
const char *column_unit(const struct column *column, enum unit unit);
/* "at_peak (MiB)" */
char *column_heading(const struct column *column, enum unit unit);

/* Null is "-". */
char *cell_text(const struct cell *cell, enum column_type type, enum unit unit);
/* The same, but a COLUMN_TREE gives the row's label, not indented. */
char *row_cell_text(const struct row *row, size_t column, enum unit unit);
/* For sorting: null is lowest. */
int cell_compare(const struct cell *a, const struct cell *b, enum column_type type);
