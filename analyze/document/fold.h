/* The lines that people see of a table. In a tree, three or more siblings that are numbered in order and alike become
 * one line, under which their subtrees stand once. Alike means the same shape and texts, and sizes within 2%. */
#pragma once

#include "analyze/document/document.h"

struct table_line {
    const struct row *row;  /* the first of those that it stands for */
    const struct row *last; /* the last sibling of its run, or `row` */
    size_t alike;           /* siblings in its run, or 1 */
    struct cell *extremes;  /* each column's lowest and highest, where it stands for several rows; or NULL */
};

/* Zeroed is empty. It borrows the rows. */
struct table_lines {
    ARRAY(struct table_line) lines;
    bool folded; /* some line stands for several */
};

/* Leaves out the rows that are `data_only`. With `unfold`, or no COLUMN_TREE, each other row is one line. */
void table_lines_build(struct table_lines *lines, const struct table *table, bool unfold);
void table_lines_clear(struct table_lines *lines);
/* As row_cell_text(), but a run's label is "0..21 (22 alike, each)", and a figure that differs is "1.5..2.0". */
char *table_line_text(const struct table_line *line, size_t column, enum unit unit, bool unicode);
