/* Drawing a frame. All text passes through here, and is made safe here: nothing in it can act on the terminal. */
#pragma once

#include "formats/cli/display.h"
#include "tui/terminal/theme.h"

struct area {
    int x, y, width, height;
};

/* Each cuts a strip off `area`, no larger than what is there, and returns the strip. */
struct area area_take_top(struct area *area, int height);
struct area area_take_bottom(struct area *area, int height);
struct area area_take_left(struct area *area, int width);
struct area area_take_right(struct area *area, int width);

static inline bool area_contains(struct area area, int x, int y) {
    return x >= area.x && x < area.x + area.width && y >= area.y && y < area.y + area.height;
}

struct area canvas_size(void);
/* Begins a blank frame, and gives the whole screen. */
struct area canvas_begin(void);
void canvas_show(void);
/* One of our own glyphs, a cell wide. */
void canvas_cell(int x, int y, struct style style, const char *glyph);

/* Writes along one row, from left to right. What does not fit ends in an ellipsis. */
struct pen {
    int x, y, end;
};

/* Outside the area, it writes nothing. */
struct pen pen_at(struct area area, int row);
static inline int pen_room(const struct pen *pen) { return pen->end - pen->x; }
void pen_text(struct pen *pen, struct style style, const char *text);
void pen_print(struct pen *pen, struct style style, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* In exactly `width` cells, padded, or cut at `where`. */
void pen_field(struct pen *pen, struct style style, const char *text, int width, enum shorten where);
void pen_right(struct pen *pen, struct style style, const char *text, int width);
void pen_repeat(struct pen *pen, struct style style, const char *glyph, int count);

/* The cells that any text takes once it is safe. */
int text_cells(const char *text);
