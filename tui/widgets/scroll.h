/* A selection in a list that is longer than the screen. */
#pragma once

#include "tui/keys/keys.h"
#include "tui/terminal/canvas.h"

struct scroll {
    size_t selected, top;
    int height; /* as last drawn */
};

/* False for an action that does not move in a list. */
bool scroll_act(struct scroll *scroll, enum key_action action, size_t count);
/* Brings the selection into sight. Where the list is longer than `area`, takes its last column for a scroll bar. */
void scroll_draw(struct scroll *scroll, struct area *area, size_t count);
