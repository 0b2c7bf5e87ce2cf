#include "tui/widgets/scroll.h"

#include "formats/base/memory.h"

bool scroll_act(struct scroll *scroll, enum key_action action, size_t count) {
    size_t page = (size_t)MAXIMUM(scroll->height - 1, 1), selected = scroll->selected;
    switch (action) {
    case ACTION_UP: selected -= selected > 0; break;
    case ACTION_DOWN: selected++; break;
    case ACTION_PAGE_UP: selected -= MINIMUM(selected, page); break;
    case ACTION_PAGE_DOWN: selected += page; break;
    case ACTION_TOP: selected = 0; break;
    case ACTION_BOTTOM: selected = count; break;
    default: return false;
    }
    scroll->selected = MINIMUM(selected, count - (count > 0));
    return true;
}

void scroll_draw(struct scroll *scroll, struct area *area, size_t count) {
    size_t height = (size_t)(scroll->height = MAXIMUM(area->height, 1));
    scroll->selected = MINIMUM(scroll->selected, count - (count > 0));
    if (scroll->selected >= scroll->top + height) scroll->top = scroll->selected - height + 1;
    scroll->top = MINIMUM(MINIMUM(scroll->top, scroll->selected), count - MINIMUM(count, height));
    struct area bar = area_take_right(area, 1);
    if (count <= height) return;
    size_t length = MAXIMUM(height * height / count, 1), start = scroll->top * (height - length) / (count - height);
    for (size_t row = 0; row < height; row++) {
        struct pen pen = pen_at(bar, (int)row);
        pen_text(&pen, STYLE_FAINT, row >= start && row < start + length ? glyph("┃", "#") : glyph("╎", "|"));
    }
}
