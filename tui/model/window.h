/* The stretch of a run that the timeline shows, and how it is cut into columns. A place is a position or a time. */
#pragma once

#include "analyze/measure/timeline.h"

struct window {
    uint64_t first, span; /* `span` is at least 1 */
    bool by_time;
    int columns; /* at least 1 */
};

/* Where a column begins; `columns` gives the end. Where there are fewer places than columns, neighbours share one. */
uint64_t window_start(const struct window *window, int column);
uint64_t window_end(const struct window *window, int column);
static inline bool window_contains(const struct window *window, uint64_t place) {
    return place >= window->first && place - window->first < window->span;
}

/* For a place that it contains. */
int window_column(const struct window *window, uint64_t place);
struct slot window_slot(const struct window *window, const struct curve *curve, int column);

/* These keep it inside `whole`. The first leaves `anchor` where it is on the screen. */
void window_resize(struct window *window, uint64_t span, uint64_t anchor, struct range whole);
void window_reveal(struct window *window, uint64_t place, struct range whole);
