/* Zooms and scrolls a window. */
#pragma once

#include "analyze/measure/timeline.h"

/* These keep it inside `whole`. The first leaves `anchor` where it is on the screen. */
void window_resize(struct window *window, uint64_t span, uint64_t anchor, struct range whole);
void window_reveal(struct window *window, uint64_t place, struct range whole);
