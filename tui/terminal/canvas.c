#include "tui/terminal/canvas.h"

#include "formats/base/memory.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static int within(int wanted, int most) { return MAXIMUM(0, MINIMUM(wanted, most)); }

struct area area_take_top(struct area *area, int height) {
    struct area strip = {area->x, area->y, area->width, within(height, area->height)};
    area->y += strip.height;
    area->height -= strip.height;
    return strip;
}

struct area area_take_bottom(struct area *area, int height) {
    height = within(height, area->height);
    area->height -= height;
    return (struct area){area->x, area->y + area->height, area->width, height};
}

struct area area_take_left(struct area *area, int width) {
    struct area strip = {area->x, area->y, within(width, area->width), area->height};
    area->x += strip.width;
    area->width -= strip.width;
    return strip;
}

struct area area_take_right(struct area *area, int width) {
    width = within(width, area->width);
    area->width -= width;
    return (struct area){area->x + area->width, area->y, width, area->height};
}

struct area canvas_size(void) {
    return (struct area){0, 0, getmaxx(stdscr), getmaxy(stdscr)};
}

struct area canvas_begin(void) {
    erase();
    return canvas_size();
}

void canvas_show(void) { refresh(); }

void canvas_cell(int x, int y, struct style style, const char *glyph) {
    wchar_t character = (wchar_t)character_take(&glyph);
    theme_use(style);
    mvaddnwstr(y, x, &character, 1);
}

struct pen pen_at(struct area area, int row) {
    return (struct pen){area.x, area.y + row, area.x + (row >= 0 && row < area.height ? area.width : 0)};
}

/* Every character is placed by our own measure, so one that the locale lacks leaves the columns in line. */
static void put_safe(struct pen *pen, const char *text) {
    for (const char *start = text; *text; start = text) {
        wchar_t character = (wchar_t)character_take(&text);
        char alone[8] = "";
        memcpy(alone, start, (size_t)(text - start));
        int width = character < 0x80 ? 1 : (int)display_width(alone);
        if (width > pen_room(pen)) return;
        if (character < 0x80 || (theme_has_unicode() && wcwidth(character) == width))
            mvaddnwstr(pen->y, pen->x, &character, 1);
        else if (width)
            mvaddnstr(pen->y, pen->x, "??", width);
        pen->x += width;
    }
}

static void put(struct pen *pen, struct style style, const char *text, int width, enum shorten where) {
    width = MINIMUM(width, pen_room(pen));
    if (width <= 0) return;
    char *safe = display_safe(text), *shortened = display_shorten(safe, (size_t)width, where, theme_has_unicode());
    theme_use(style);
    put_safe(pen, shortened);
    free(safe);
    free(shortened);
}

void pen_text(struct pen *pen, struct style style, const char *text) {
    put(pen, style, text, pen_room(pen), SHORTEN_END);
}

void pen_print(struct pen *pen, struct style style, const char *format, ...) {
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&text, format, arguments);
    va_end(arguments);
    pen_text(pen, style, buffer_text(&text));
    buffer_clear(&text);
}

void pen_field(struct pen *pen, struct style style, const char *text, int width, enum shorten where) {
    int end = pen->x + width;
    put(pen, style, text, width, where);
    pen_repeat(pen, style, " ", end - pen->x);
}

void pen_right(struct pen *pen, struct style style, const char *text, int width) {
    int cells = text_cells(text);
    pen_repeat(pen, style, " ", width - cells);
    put(pen, style, text, width, SHORTEN_END);
}

void pen_repeat(struct pen *pen, struct style style, const char *glyph, int count) {
    for (count = MINIMUM(count, pen_room(pen)); count > 0; count--) canvas_cell(pen->x++, pen->y, style, glyph);
}

int text_cells(const char *text) {
    char *safe = display_safe(text);
    size_t width = display_width(safe);
    free(safe);
    return (int)MINIMUM(width, 1 << 20);
}
