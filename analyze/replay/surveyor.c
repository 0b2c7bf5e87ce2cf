#include "analyze/replay/surveyor.h"

enum { MOST_ITERATIONS = 1 << 16, PROGRESS_EVENTS = 1 << 15 };

struct surveyor {
    struct survey *survey;
    const struct tree *tree;
    const struct moment *now;
    uint8_t devices[DEVICE_COUNT]; /* those in use */
    size_t device_count;
    uint64_t *owned[DEVICE_COUNT]; /* by node, children included */
    uint64_t allocated_before[DEVICE_COUNT];
    uint32_t stride;  /* iterations to a row */
    bool call_failed; /* the latest forward call was left by an exception */
};

void survey_join_iterations(struct survey *survey, size_t into, size_t first, size_t second) {
    struct iteration joined = survey->iterations.items[first], later = survey->iterations.items[second];
    joined.last_number = later.last_number;
    joined.holds |= later.holds;
    joined.range.last = later.range.last;
    joined.end_time = later.end_time;
    survey->iterations.items[into] = joined;
    for (size_t device = 0; device < DEVICE_COUNT; device++) {
        if (!survey->devices[device]) continue;
        struct iteration_levels *levels = survey->devices[device]->iterations.items;
        struct iteration_levels both =
            levels[levels[second].peak_allocated > levels[first].peak_allocated ? second : first];
        both.start_allocated = levels[first].start_allocated;
        both.end_allocated = levels[second].end_allocated;
        both.peak_reserved = MAXIMUM(levels[first].peak_reserved, levels[second].peak_reserved);
        levels[into] = both;
    }
}

static void halve_iterations(struct surveyor *surveyor) {
    struct survey *survey = surveyor->survey;
    size_t kept = 1; /* set-up stays alone */
    for (size_t i = 1; i < survey->iterations.count; i += 2)
        survey_join_iterations(survey, kept++, i, MINIMUM(i + 1, survey->iterations.count - 1));
    survey->iterations.count = kept;
    for (size_t d = 0; d < surveyor->device_count; d++) survey->devices[surveyor->devices[d]]->iterations.count = kept;
    surveyor->stride *= 2;
}

/* The step that opens an iteration has already been applied, so its starting level is the one before. */
static void begin_iteration(struct surveyor *surveyor, bool follows_on) {
    struct survey *survey = surveyor->survey;
    const struct instant *instant = &surveyor->now->instant;
    uint32_t number = instant->context.iteration;
    struct iteration *last = survey->iterations.count ? array_last(&survey->iterations) : NULL;
    if (last && last->number && number > last->number && number - last->number < surveyor->stride) {
        last->last_number = number;
        return;
    }
    uint64_t start_time = last && follows_on ? last->end_time : instant->time;
    if (survey->iterations.count == MOST_ITERATIONS) halve_iterations(surveyor);
    *array_push(&survey->iterations) =
        (struct iteration){number, number, 0, {instant->position, instant->position}, start_time, instant->time};
    for (size_t d = 0; d < surveyor->device_count; d++) {
        unsigned device = surveyor->devices[d];
        uint64_t start = surveyor->allocated_before[device];
        *array_push(&survey->devices[device]->iterations) =
            (struct iteration_levels){start, start, start, surveyor->now->devices[device].reserved, instant->position};
    }
}

static void note_peak(struct device_survey *device, const struct levels *levels, const struct instant *instant) {
    if (levels->allocated <= device->peak_allocated) return;
    device->peak_allocated = levels->allocated;
    device->peak = *instant;
    memcpy(device->peak_categories, levels->categories, sizeof device->peak_categories);
}

static void note_levels(struct surveyor *surveyor, unsigned index) {
    struct device_survey *device = surveyor->survey->devices[index];
    if (!device) return;
    const struct levels *levels = &surveyor->now->devices[index];
    surveyor->allocated_before[index] = levels->allocated;
    raise_to(&device->peak_reserved, levels->reserved);
    note_peak(device, levels, &surveyor->now->instant);
    if (!device->iterations.count) return;
    struct iteration_levels *iteration = array_last(&device->iterations);
    iteration->end_allocated = levels->allocated;
    raise_to(&iteration->peak_reserved, levels->reserved);
    if (levels->allocated <= iteration->peak_allocated) return;
    iteration->peak_allocated = levels->allocated;
    iteration->peak_position = surveyor->now->instant.position;
}

static void note_running(struct surveyor *surveyor, unsigned device) {
    struct node_peaks *nodes = surveyor->survey->devices[device]->nodes;
    uint64_t total = surveyor->now->devices[device].allocated;
    array_each (running, &surveyor->now->running) raise_to(&nodes[running->node].during, total);
    if (!surveyor->now->running.count) raise_to(&nodes[NODE_NONE].during, total);
}

static void note_shares(struct surveyor *surveyor, const struct holding *holding, int sign) {
    unsigned index = holding->block.device;
    struct device_survey *device = surveyor->survey->devices[index];
    if (!device) return;
    uint64_t *owned = surveyor->owned[index];
    for (const struct share *share = holding->shares; share < holding->shares + holding->share_count; share++) {
        uint64_t change = (uint64_t)sign * share->bytes;
        uint32_t node = share->node;
        do raise_to(&device->nodes[node].owned, owned[node] += change);
        while ((node = surveyor->tree->nodes.items[node].parent));
        raise_to(&device->category_peaks[share->category], surveyor->now->devices[index].categories[share->category]);
    }
}

static void restart(struct surveyor *surveyor) {
    for (size_t d = 0; d < surveyor->device_count; d++) {
        unsigned index = surveyor->devices[d];
        struct device_survey *device = surveyor->survey->devices[index];
        memset(surveyor->owned[index], 0, surveyor->tree->nodes.count * sizeof *surveyor->owned[index]);
        if (!device->peak_allocated) device->peak = surveyor->now->instant;
        note_peak(device, &surveyor->now->devices[index], &surveyor->now->instant);
        surveyor->allocated_before[index] = surveyor->now->devices[index].allocated;
        raise_to(&device->peak_reserved, surveyor->now->devices[index].reserved);
        note_running(surveyor, index);
    }
    moment_each_holding (holding, surveyor->now) note_shares(surveyor, holding, 1);
    array_each (running, &surveyor->now->running) surveyor->survey->nodes[running->node].ran = true;
}

static void check_totals(struct surveyor *surveyor, const struct event *event) {
    struct device_survey *device = surveyor->survey->devices[event->device];
    uint64_t ours = surveyor->now->devices[event->device].allocated, theirs = event->memory.allocated;
    if (!(event->flags & MEMORY_TOTALS) || ours == theirs || !device) return;
    device->disagreements++;
    raise_to(&device->widest_disagreement, ours > theirs ? ours - theirs : theirs - ours);
}

static void note_entry(struct surveyor *surveyor, const struct running *running) {
    struct survey *survey = surveyor->survey;
    survey->nodes[running->node].ran = true;
    for (size_t d = 0; d < surveyor->device_count; d++) {
        unsigned device = surveyor->devices[d];
        raise_to(&survey->devices[device]->nodes[running->node].during, surveyor->now->devices[device].allocated);
    }
    if (running->activity.pass != PASS_FORWARD) return;
    survey->nodes[running->node].calls += !running->repeats;
    if (running->activity.flags & CALL_HAS_PARAMETERS)
        array_last(&survey->iterations)->holds |=
            surveyor->now->instant.context.evaluating ? ITERATION_EVALUATION : ITERATION_FORWARD;
}

void survey_add_failure(struct survey *survey, struct failure failure) {
    if (survey->failures.count < SURVEY_MOST_FAILURES) array_resize(&survey->failures, survey->failures.count + 1);
    *array_last(&survey->failures) = failure;
}

static void note_event(struct surveyor *surveyor, const struct event *event) {
    struct survey *survey = surveyor->survey;
    switch (event->kind) {
    case EVENT_BACKWARD_BEGIN: array_last(&survey->iterations)->holds |= ITERATION_BACKWARD; return;
    case EVENT_USER_STEP:
    case EVENT_STEP_BEGIN: array_last(&survey->iterations)->holds |= ITERATION_STEP; return;
    case EVENT_OUT_OF_MEMORY:
        survey->failure_count++;
        survey_add_failure(survey, (struct failure){surveyor->now->instant, *event});
        break;
    case EVENT_FREE: check_totals(surveyor, event); break;
    case EVENT_SEGMENT_ADD: break;
    default: return;
    }
    note_levels(surveyor, event->device);
}

static void note_step(struct surveyor *surveyor, const struct step *step, bool restarted) {
    struct survey *survey = surveyor->survey;
    const struct instant *instant = &surveyor->now->instant;
    if (!survey->iterations.count || instant->context.iteration != array_last(&survey->iterations)->last_number)
        begin_iteration(surveyor, !restarted);
    array_last(&survey->iterations)->range.last = instant->position;
    array_last(&survey->iterations)->end_time = instant->time;
    if (step->sign) note_shares(surveyor, step->holding, step->sign);
    unsigned device = step->event->device;
    switch (step->kind) {
    case STEP_BIRTH:
        if (!survey->devices[device]) break;
        if (step->event->flags & MEMORY_PREEXISTING) survey->devices[device]->preexisting += step->event->size;
        note_running(surveyor, device);
        /* fall through */
    case STEP_DEATH:
        check_totals(surveyor, step->event);
        note_levels(surveyor, device);
        break;
    case STEP_ENTER: note_entry(surveyor, step->running); break;
    case STEP_EXIT:
        if (step->running->activity.pass == PASS_FORWARD) surveyor->call_failed = step->event->flags & CALL_FAILED;
        break;
    case STEP_EVENT: note_event(surveyor, step->event); break;
    default: break;
    }
}

static void begin_survey(struct surveyor *surveyor, const struct process *process) {
    struct survey *survey = surveyor->survey = memory_zeroed(1, sizeof *survey);
    size_t nodes = process->tree.nodes.count;
    survey->nodes = memory_zeroed(nodes, sizeof *survey->nodes);
    for (unsigned device = 0; device < DEVICE_COUNT; device++) {
        if (!process_uses(process, device)) continue;
        survey->devices[device] = memory_zeroed(1, sizeof *survey->devices[device]);
        survey->devices[device]->nodes = memory_zeroed(nodes, sizeof *survey->devices[device]->nodes);
        surveyor->owned[device] = memory_zeroed(nodes, sizeof *surveyor->owned[device]);
        surveyor->devices[surveyor->device_count++] = (uint8_t)device;
    }
}

static void end_survey(struct surveyor *surveyor, const struct tracker *tracker) {
    struct survey *survey = surveyor->survey;
    survey->end = surveyor->now->instant;
    survey->lost_events = surveyor->now->lost_events;
    uint32_t current = tracker->iterations.current[tracker->rule];
    bool is_unfinished = tracker->rule != ITERATE_BY_CALLS || surveyor->call_failed ||
                         (survey->failure_count && surveyor->now->running.count);
    survey->completed_iterations = current - (current && is_unfinished);
    array_each (role, &tracker->outside) {
        if (role->size) *array_push(&survey->outside) = *role;
    }
    for (size_t node = surveyor->tree->nodes.count; --node;) {
        uint32_t parent = surveyor->tree->nodes.items[node].parent;
        if (!parent) continue;
        survey->nodes[parent].ran |= survey->nodes[node].ran;
        for (size_t d = 0; d < surveyor->device_count; d++) {
            struct node_peaks *nodes = survey->devices[surveyor->devices[d]]->nodes;
            raise_to(&nodes[parent].during, nodes[node].during);
        }
    }
    for (size_t d = 0; d < surveyor->device_count; d++) {
        const struct levels *levels = &surveyor->now->devices[surveyor->devices[d]];
        struct device_survey *device = survey->devices[surveyor->devices[d]];
        device->end_allocated = levels->allocated;
        device->end_reserved = levels->reserved;
        device->has_reserved = levels->has_reserved;
        free(surveyor->owned[surveyor->devices[d]]);
    }
}

struct survey *surveyor_run(const struct process *process, struct range range, struct progress *progress) {
    struct replay *replay = replay_open(process, range.first);
    struct surveyor surveyor = {.tree = &process->tree, .now = replay_moment(replay), .stride = 1};
    begin_survey(&surveyor, process);
    struct survey *survey = surveyor.survey;
    uint64_t reported = 0;
    bool restarted = false;
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        uint64_t position = surveyor.now->instant.position;
        if (step->kind == STEP_RESTART) {
            restart(&surveyor);
            reported = position;
            restarted = true;
            continue;
        }
        note_step(&surveyor, step, restarted);
        loops_follow(&survey->loops, process, step, surveyor.now);
        restarted = false;
        if (position - reported < PROGRESS_EVENTS) continue;
        survey->stopped = !progress_advance(progress, position - reported);
        reported = position;
        if (survey->stopped) break;
    }
    progress_advance(progress, surveyor.now->instant.position + 1 - reported);
    if (survey->stopped) error_set(&survey->why_stopped, "cancelled");
    if (replay_failure(replay)) {
        survey->stopped = true;
        survey->why_stopped = *replay_failure(replay);
    }
    end_survey(&surveyor, replay_tracker(replay));
    replay_close(replay);
    return survey;
}
