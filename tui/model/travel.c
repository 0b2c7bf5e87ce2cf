#include "tui/model/travel.h"

#include "formats/event/facts.h"

enum { LEAST_SPAN = 8, FAR_COLUMNS = 10 };

static const char still_loading[] = "That needs the whole run, which is still loading";

void travel_to(struct subject *subject, uint64_t position) {
    struct range range = process_range(subject->process);
    subject->cursor = MINIMUM(MAXIMUM(position, range.first), range.last);
    window_reveal(&subject->window, subject_place(subject), subject_whole(subject));
}

void travel_to_column(struct subject *subject, int column) {
    const struct curve *curve = subject_curve(subject);
    struct slot slot = window_slot(&subject->window, curve, column);
    if (curve->coarse && !subject->window.by_time)
        travel_to(subject, window_start(&subject->window, column));
    else if (slot.sample)
        travel_to(subject, slot.sample->position);
}

/* The next column that holds an event, which may be out of sight. */
static void step_column(struct subject *subject, int direction) {
    struct window *window = &subject->window;
    window_reveal(window, subject_place(subject), subject_whole(subject));
    uint64_t place = subject_place(subject), from = subject->cursor;
    if (!window_contains(window, place)) return;
    const struct curve *curve = subject_curve(subject);
    for (int column = window_column(window, place) + direction; column >= 0 && column < window->columns;
         column += direction) {
        struct slot slot = window_slot(window, curve, column);
        if (slot.carried || (direction > 0 ? slot.sample->position <= from : slot.sample->position >= from)) continue;
        subject->cursor = slot.sample->position;
        return;
    }
    uint64_t distance = window->by_time ? 1 : window->span / (uint64_t)window->columns + 1;
    travel_to(subject, direction > 0 ? from + distance : from - MINIMUM(from, distance));
}

static void resize(struct subject *subject, uint64_t span, uint64_t anchor) {
    struct range whole = subject_whole(subject);
    window_resize(&subject->window, MAXIMUM(span, LEAST_SPAN), anchor, whole);
    subject->zoomed = subject->window.span <= whole.last - whole.first;
}

void travel_zoom(struct subject *subject, bool in, uint64_t anchor) {
    resize(subject, in ? (subject->window.span + 1) / 2 : subject->window.span * 2, anchor);
}

static void peak_in_sight(struct subject *subject) {
    struct window whole = subject->window;
    whole.columns = 1;
    struct slot slot = window_slot(&whole, subject_curve(subject), 0);
    if (!slot.carried) subject->cursor = slot.sample->position;
}

static void show(struct subject *subject, uint64_t first, uint64_t last) {
    subject->window.first = first;
    subject->window.span = MINIMUM(last - MINIMUM(first, last), UINT64_MAX / 4) + 1;
    resize(subject, subject->window.span, first);
}

void travel_show(struct subject *subject, struct range places) {
    show(subject, places.first, places.last);
    if (!window_contains(&subject->window, subject_place(subject))) peak_in_sight(subject);
}

size_t travel_iteration(const struct subject *subject) {
    const struct survey *survey = subject->survey;
    size_t index = 0;
    while (index + 1 < survey->iterations.count && survey->iterations.items[index + 1].range.first <= subject->cursor)
        index++;
    return index;
}

static void show_iteration(struct subject *subject, const struct iteration *iteration) {
    if (subject->window.by_time)
        show(subject, iteration->start_time, iteration->end_time);
    else
        show(subject, iteration->range.first, iteration->range.last);
}

static const char *step_iteration(struct subject *subject, int direction) {
    const struct survey *survey = subject->survey;
    size_t index = travel_iteration(subject) + (size_t)direction;
    if (index >= survey->iterations.count)
        return direction > 0 ? "This is the last iteration" : "There is no earlier iteration";
    const struct iteration *to = &survey->iterations.items[index], *from = to - direction;
    uint64_t from_start = subject->window.by_time ? from->start_time : from->range.first;
    if (subject->zoomed && subject->window.first == from_start) show_iteration(subject, to);
    travel_to(subject, survey->devices[subject->device]->iterations.items[index].peak_position);
    return NULL;
}

static const char *next_failure(struct subject *subject) {
    const struct failure *first = NULL, *next = NULL;
    array_each (failure, &subject->survey->failures) {
        if (failure->event.device != subject->device) continue;
        if (!first) first = failure;
        if (!next && failure->instant.position > subject->cursor) next = failure;
    }
    if (!first)
        return subject->survey->failures.count ? "It was another device that ran out of memory; d changes the device"
                                               : "This rank never ran out of memory";
    travel_to(subject, (next ? next : first)->instant.position);
    return NULL;
}

static const char *change_axis(struct subject *subject) {
    if (catalog_fact(subject->process->catalog, FACT_NO_TIMES)) return "This file has no times";
    struct window *window = &subject->window;
    const struct curve *curve = subject_curve(subject);
    size_t first = curve_count_before(curve, window->first, window->by_time);
    size_t end = curve_count_before(curve, window->first + window->span, window->by_time);
    window->by_time = !window->by_time;
    struct range shown = subject_whole(subject);
    if (subject->zoomed && first < end)
        shown = (struct range){sample_place(&curve->samples.items[first], window->by_time),
                               sample_place(&curve->samples.items[end - 1], window->by_time)};
    show(subject, shown.first, shown.last);
    travel_to(subject, subject->cursor);
    return window->by_time ? "The timeline is spaced by time" : "The timeline is spaced by events";
}

static const char *act_on_survey(struct subject *subject, enum key_action action) {
    if (!subject->survey) return still_loading;
    if (action == ACTION_FAILURE) return next_failure(subject);
    if (!subject->survey->iterations.count) return "There are no iterations";
    if (action != ACTION_ZOOM_ITERATION) return step_iteration(subject, action == ACTION_NEXT_ITERATION ? 1 : -1);
    show_iteration(subject, &subject->survey->iterations.items[travel_iteration(subject)]);
    return NULL;
}

bool travel_act(struct subject *subject, enum key_action action, const char **remark) {
    switch (action) {
    case ACTION_LEFT:
    case ACTION_RIGHT: step_column(subject, action == ACTION_RIGHT ? 1 : -1); break;
    case ACTION_FAR_LEFT:
    case ACTION_FAR_RIGHT:
        for (int i = 0; i < FAR_COLUMNS; i++) step_column(subject, action == ACTION_FAR_RIGHT ? 1 : -1);
        break;
    case ACTION_PREVIOUS_EVENT: travel_to(subject, subject->cursor - (subject->cursor > 0)); break;
    case ACTION_NEXT_EVENT: travel_to(subject, subject->cursor + 1); break;
    case ACTION_RUN_START: travel_to(subject, 0); break;
    case ACTION_RUN_END: travel_to(subject, POSITION_END); break;
    case ACTION_PEAK: travel_to(subject, subject->peak.position); break;
    case ACTION_PEAK_IN_SIGHT: peak_in_sight(subject); break;
    case ACTION_ZOOM_IN:
    case ACTION_ZOOM_OUT: travel_zoom(subject, action == ACTION_ZOOM_IN, subject_place(subject)); break;
    case ACTION_ZOOM_RUN: show(subject, subject_whole(subject).first, subject_whole(subject).last); break;
    case ACTION_AXIS: *remark = change_axis(subject); break;
    case ACTION_PREVIOUS_ITERATION:
    case ACTION_NEXT_ITERATION:
    case ACTION_ZOOM_ITERATION:
    case ACTION_FAILURE: *remark = act_on_survey(subject, action); break;
    case ACTION_MARK:
        subject->has_mark = !subject->has_mark;
        subject->mark = subject->cursor;
        *remark = subject->has_mark ? "Marked: move the cursor to see what changes; m again clears the mark" : NULL;
        break;
    default: return false;
    }
    return true;
}
