#include "tui/model/window.h"

/* Puts `place` that far from the start. */
static void put(struct window *window, uint64_t place, uint64_t offset, struct range whole) {
    window->span = MINIMUM(MAXIMUM(window->span, 1) - 1, whole.last - whole.first) + 1;
    window->first = MAXIMUM(place - MINIMUM(place, offset), whole.first);
    window->first = MINIMUM(window->first, whole.last - (window->span - 1));
}

void window_resize(struct window *window, uint64_t span, uint64_t anchor, struct range whole) {
    uint64_t offset = window_contains(window, anchor)
                          ? (uint64_t)((__uint128_t)(anchor - window->first) * span / window->span)
                          : span / 2;
    window->span = span;
    put(window, anchor, offset, whole);
}

void window_reveal(struct window *window, uint64_t place, struct range whole) {
    if (!window_contains(window, place)) put(window, place, window->span / 2, whole);
}
