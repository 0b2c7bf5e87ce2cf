/* A table on screen: selected, sorted, folded, searched and saved. Rows are told apart by their keys, so all of that
 * carries over when the table is made again for another moment. */
#pragma once

#include "analyze/document/document.h"
#include "formats/base/map.h"
#include "tui/widgets/scroll.h"

#include <stdio.h>

enum { SHEET_MOST_COLUMNS = 32 };

struct sheet_line {
    struct row *row;
    size_t parent; /* 1 + its index in `order`, or 0 */
    bool has_children;
};

/* Zeroed is empty. */
struct sheet {
    /* The view sets these. */
    const char *sort_name; /* a column's; NULL for the table's own order */
    bool ascending;
    const char *bar_name; /* the column that bars show, in colours where the table has a column for each category */
    /* Draws a picture in place of each bar, as wide as there is room for. */
    void (*paint)(struct pen *pen, int width, const struct row *row, const void *context);
    const void *context;

    const struct table *table;      /* borrowed; or NULL */
    ARRAY(struct sheet_line) order; /* every row, with children after their parent */
    ARRAY(size_t) shown;            /* those that are not folded away */
    unsigned depth;
    struct map toggled; /* the keys of rows that are open or folded against `depth` */
    struct scroll scroll;
    uint64_t selected_key;
    bool has_selection; /* until the user chooses a row, it is the first, whichever that is */

    /* What each column needs, kept since a table can be long. */
    bool measured;
    enum unit measured_for, unit;
    struct {
        bool shown;
        int width, x, drawn_width;
    } columns[SHEET_MOST_COLUMNS];
    int64_t bar_highest;
    struct area area; /* as last drawn */
};

/* `table` may be NULL. */
void sheet_show(struct sheet *sheet, const struct table *table);
/* Forgets the selection and the folds, for a table about something else. */
void sheet_reset(struct sheet *sheet);
void sheet_clear(struct sheet *sheet);

/* NULL in an empty table. */
const struct row *sheet_selected(const struct sheet *sheet);
/* Unfolds what hides it. */
void sheet_select(struct sheet *sheet, uint64_t key);
bool sheet_is_open(const struct sheet *sheet, const struct sheet_line *line);
/* Opens or folds the selected row. False if it has no children. */
bool sheet_toggle(struct sheet *sheet);
/* Folds the selected row if it is open, and else selects its parent. */
bool sheet_leave(struct sheet *sheet);
void sheet_set_depth(struct sheet *sheet, unsigned depth);
/* The same column again reverses the order. */
void sheet_sort_by(struct sheet *sheet, size_t column);

bool sheet_act(struct sheet *sheet, enum key_action action);
/* `step` is 1 or -1 for the next or previous match, and 0 to stay on one. */
bool sheet_search(struct sheet *sheet, const char *text, int step);
/* The rows that are not folded away, in their order on screen, as memreport writes CSV. */
void sheet_write_csv(const struct sheet *sheet, FILE *stream);

void sheet_draw(struct sheet *sheet, struct area area, enum unit unit);
/* A click sorts by a heading or selects a row. Returns true if the row was selected already. */
bool sheet_click(struct sheet *sheet, int x, int y);
