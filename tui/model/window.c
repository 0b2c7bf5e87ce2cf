#include "tui/model/window.h"

static uint64_t scaled(uint64_t value, uint64_t times, uint64_t over) {
    return (uint64_t)((__uint128_t)value * times / over);
}

uint64_t window_start(const struct window *window, int column) {
    return window->first + scaled(window->span, (uint64_t)column, (uint64_t)window->columns);
}

uint64_t window_end(const struct window *window, int column) {
    return MAXIMUM(window_start(window, column + 1), window_start(window, column) + 1);
}

int window_column(const struct window *window, uint64_t place) {
    __uint128_t columns = (unsigned)window->columns, offset = place - window->first;
    int last = (int)(((offset + 1) * columns - 1) / window->span);
    int first = (int)((offset * columns + window->span - 1) / window->span);
    return first < last ? (first + last) / 2 : last;
}

struct slot window_slot(const struct window *window, const struct curve *curve, int column) {
    return curve_slot(curve, window_start(window, column), window_end(window, column), window->by_time);
}

/* Puts `place` that far from the start. */
static void put(struct window *window, uint64_t place, uint64_t offset, struct range whole) {
    window->span = MINIMUM(MAXIMUM(window->span, 1) - 1, whole.last - whole.first) + 1;
    window->first = MAXIMUM(place - MINIMUM(place, offset), whole.first);
    window->first = MINIMUM(window->first, whole.last - (window->span - 1));
}

void window_resize(struct window *window, uint64_t span, uint64_t anchor, struct range whole) {
    uint64_t offset = window_contains(window, anchor) ? scaled(anchor - window->first, span, window->span) : span / 2;
    window->span = span;
    put(window, anchor, offset, whole);
}

void window_reveal(struct window *window, uint64_t place, struct range whole) {
    if (!window_contains(window, place)) put(window, place, window->span / 2, whole);
}
