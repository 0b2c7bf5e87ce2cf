#include "tui/model/subject.h"

#include "formats/base/parallel.h"

enum { DETAIL_SAMPLES = 1 << 16, MOST_DETAIL_WHILE_LOADING = 1 << 20 };

static void *make_overview(const struct order *order) {
    return curve_overview(order->process, order->device, order->request.progress);
}

static void destroy_overview(void *curve) { curve_destroy(curve); }
static void *make_survey(const struct order *order) { return (void *)survey_of(order->process); }

static const struct task_kind overview_kind = {make_overview, destroy_overview}, survey_kind = {make_survey};

static void forget(struct subject *subject) {
    probe_clear(&subject->cursor_probe);
    probe_clear(&subject->mark_probe);
    curve_destroy(subject->outline);
    curve_destroy(subject->detail);
    free(subject->at_peak);
    subject->overview = subject->outline = subject->detail = NULL;
    subject->at_peak = NULL;
    subject->survey = NULL;
}

static void take_peak(struct subject *subject, uint64_t position) {
    probe_move(&subject->cursor_probe, subject->process, position);
    subject->peak = subject->cursor_probe.moment->instant;
    subject->peak.position = position;
    free(subject->at_peak);
    subject->at_peak = ownership_gather(subject->process, subject->cursor_probe.moment, subject->device);
}

static void show_whole(struct subject *subject) {
    struct range whole = subject_whole(subject);
    subject->window.columns = MAXIMUM(subject->window.columns, 1);
    subject->window.first = whole.first;
    subject->window.span = whole.last - whole.first + 1;
    subject->zoomed = false;
}

/* A trace that was cut down to a few iterations would be two specks and a gap. */
static void show_stretch_with_peak(struct subject *subject) {
    const struct trace_process *trace = subject->process->trace;
    if (subject->window.by_time || trace->event_count > subject->window.span / 4) return;
    uint64_t first = subject->window.first, end = first;
    array_each (chunk, &trace->events) {
        if (chunk->chunk.position != end && end > subject->peak.position) break;
        if (chunk->chunk.position != end) first = chunk->chunk.position;
        end = chunk->chunk.position + chunk->chunk.count;
    }
    window_resize(&subject->window, end - first, first, (struct range){first, MAXIMUM(end, first + 1) - 1});
    subject->zoomed = true;
}

void subject_choose(struct subject *subject, const struct process *process, unsigned device) {
    bool same_process = process == subject->process;
    forget(subject);
    subject->process = process;
    subject->device = device;
    subject->topic = ++subject->edition;
    subject->outline = curve_outline(process, device);
    bool was_at_peak = subject->cursor == subject->peak.position;
    struct replay *replay = timeline_open_at_peak(process, device);
    uint64_t peak = MAXIMUM(replay_moment(replay)->instant.position, process_range(process).first);
    replay_close(replay);
    take_peak(subject, peak);
    if (same_process && (subject->zoomed || subject->has_mark || !was_at_peak)) return;
    subject->cursor = subject->peak.position;
    subject->has_mark = false;
    show_whole(subject);
    show_stretch_with_peak(subject);
}

void subject_renew(struct subject *subject, const struct process *process, struct curve *overview) {
    struct range before = process_range(subject->process), range = process_range(process);
    bool at_end = subject->cursor >= before.last, at_peak = subject->cursor == subject->peak.position;
    forget(subject);
    subject->process = process;
    subject->edition++;
    subject->survey = survey_of(process);
    subject->overview = overview;
    struct order order = subject_order(subject, &(struct request){0});
    task_give(&subject->overview_task, &overview_kind, &order, overview);
    task_clear(&subject->survey_task);
    take_peak(subject, subject->survey->devices[subject->device]->peak.position);

    /* A run that starts again puts a shorter trace under the same name. */
    bool replaced = range.last < before.last || range.first != before.first;
    if (at_end || replaced)
        subject->cursor = range.last;
    else if (at_peak && !subject->zoomed)
        subject->cursor = subject->peak.position;
    subject->has_mark &= !replaced;
    if (!subject->zoomed || replaced)
        show_whole(subject);
    else if (at_end)
        subject->window.first = MAXIMUM(subject_whole(subject).last + 1, subject->window.span) - subject->window.span;
}

void subject_clear(struct subject *subject) {
    task_clear(&subject->overview_task);
    task_clear(&subject->survey_task);
    forget(subject);
}

struct order subject_order(const struct subject *subject, const struct request *request) {
    struct order order = {*request, subject->process, subject->device, subject->topic, subject->edition};
    order.request.run = subject->process->run;
    order.request.rank = subject->process->rank;
    order.request.attempt = subject->process->attempt;
    order.request.device = (int)subject->device;
    order.request.root = NULL;
    order.request.arguments = NULL;
    return order;
}

/* In a damaged trace, the peak that the descriptors state may be among the events that are gone. */
static void confirm_peak(struct subject *subject) {
    uint64_t position = subject->survey->devices[subject->device]->peak.position;
    if (position == subject->peak.position) return;
    if (subject->cursor == subject->peak.position) subject->cursor = position;
    take_peak(subject, position);
}

double subject_load(struct subject *subject) {
    if (subject->overview && subject->survey) return 1;
    struct order order = subject_order(subject, &(struct request){0});
    struct progress *surveyed = subject->process->run->progress;
    if (!subject->survey) {
        if (!subject->survey_task.started) surveyed->done = surveyed->total = 0;
        subject->survey = task_result(&subject->survey_task, &survey_kind, &order);
        if (subject->survey) confirm_peak(subject);
    }
    /* Each of the two uses every core, so together they would only take more memory. */
    if (subject->survey) subject->overview = task_result(&subject->overview_task, &overview_kind, &order);
    if (subject->overview && subject->survey) return 1;
    double part = subject->survey ? 1 + task_fraction(&subject->overview_task)
                                  : (double)surveyed->done / ((double)surveyed->total + 1);
    return MINIMUM(part / 2, 0.99);
}

const struct probe *subject_cursor(struct subject *subject) {
    probe_move(&subject->cursor_probe, subject->process, subject->cursor);
    return &subject->cursor_probe;
}

const struct probe *subject_mark(struct subject *subject) {
    if (!subject->has_mark) {
        probe_clear(&subject->mark_probe);
        return NULL;
    }
    probe_move(&subject->mark_probe, subject->process, subject->mark);
    return &subject->mark_probe;
}

struct range subject_whole(const struct subject *subject) {
    const struct trace_process *trace = subject->process->trace;
    struct range whole = process_range(subject->process);
    if (subject->window.by_time) whole = (struct range){trace->first_time, trace->last_time};
    /* Whatever a file claims, the span and the end of a window must not overflow. */
    whole.first = MINIMUM(whole.first, UINT64_MAX / 4);
    whole.last = MAXIMUM(whole.first, MINIMUM(whole.last, UINT64_MAX / 4));
    return whole;
}

uint64_t subject_place(struct subject *subject) {
    return subject->window.by_time ? subject_cursor(subject)->moment->instant.time : subject->cursor;
}

/* Whether each column gets a sample of its own. `needed` is then of no use, and else the positions to replay. */
static bool suffices(const struct curve *curve, const struct window *window, struct range *needed) {
    size_t first = curve_count_before(curve, window->first, window->by_time);
    size_t end = curve_count_before(curve, window->first + window->span, window->by_time);
    needed->first = first ? curve->samples.items[first - 1].position : curve->range.first;
    needed->last = end < curve->samples.count ? curve->samples.items[end].position : curve->range.last;
    needed->last = MAXIMUM(needed->first, needed->last);
    return curve->stride == 1 || end - first >= 2 * (size_t)window->columns;
}

const struct curve *subject_curve(struct subject *subject) {
    const struct curve *whole = subject->overview ? subject->overview : subject->outline, *detail = subject->detail;
    struct range needed, finer;
    if (suffices(whole, &subject->window, &needed)) return whole;
    if ((needed.last - needed.first) / DETAIL_SAMPLES + 1 >= whole->stride) return whole;
    if (detail && detail->range.first <= needed.first && detail->range.last >= needed.last) {
        if (suffices(detail, &subject->window, &finer) ||
            detail->stride <= (needed.last - needed.first) / (DETAIL_SAMPLES / 2) + 1)
            return detail;
    }
    if (whole->coarse && (!subject->zoomed || needed.last - needed.first > MOST_DETAIL_WHILE_LOADING)) return whole;
    curve_destroy(subject->detail);
    return subject->detail = curve_create(subject->process, subject->device, needed, DETAIL_SAMPLES);
}

static void prepare_part(size_t index, void *subject) {
    index ? (void)subject_curve(subject) : (void)subject_cursor(subject);
}

void subject_prepare(struct subject *subject) {
    if (subject->zoomed && subject->cursor != subject->cursor_probe.position) parallel_for(2, prepare_part, subject);
}
