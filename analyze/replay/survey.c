#include "analyze/replay/surveyor.h"
#include "formats/base/parallel.h"

/* How a run is cut up does not depend on the machine, so neither does any figure. Each piece looks ahead by itself,
 * which is what bounds their number. */
enum { MOST_PIECES = 6, KEYFRAMES_A_PIECE = 2 };

struct pieces {
    const struct process *process;
    size_t count;
    struct survey *surveys[MOST_PIECES];
};

static uint64_t piece_start(const struct pieces *pieces, size_t index) {
    const struct trace_process *trace = pieces->process->trace;
    return index ? trace->keyframes.items[index * (trace->keyframes.count + 1) / pieces->count - 1].position : 0;
}

static void survey_piece(size_t index, void *context) {
    struct pieces *pieces = context;
    struct range range = {piece_start(pieces, index),
                          index + 1 < pieces->count ? piece_start(pieces, index + 1) - 1 : POSITION_END};
    pieces->surveys[index] = surveyor_run(pieces->process, range, pieces->process->run->progress);
}

static void append_device(struct device_survey *whole, const struct device_survey *later, size_t node_count) {
    if (later->peak_allocated > whole->peak_allocated) {
        whole->peak = later->peak;
        memcpy(whole->peak_categories, later->peak_categories, sizeof whole->peak_categories);
    }
    raise_to(&whole->peak_allocated, later->peak_allocated);
    raise_to(&whole->peak_reserved, later->peak_reserved);
    raise_to(&whole->widest_disagreement, later->widest_disagreement);
    whole->end_allocated = later->end_allocated;
    whole->end_reserved = later->end_reserved;
    whole->has_reserved |= later->has_reserved;
    whole->preexisting += later->preexisting;
    whole->disagreements += later->disagreements;
    for (size_t i = 0; i < CATEGORY_COUNT; i++) raise_to(&whole->category_peaks[i], later->category_peaks[i]);
    for (size_t node = 0; node < node_count; node++) {
        raise_to(&whole->nodes[node].during, later->nodes[node].during);
        raise_to(&whole->nodes[node].owned, later->nodes[node].owned);
    }
    array_each (levels, &later->iterations) *array_push(&whole->iterations) = *levels;
}

/* The keyframe between two pieces usually falls inside an iteration, which each then has a part of. */
static void mend_seam(struct survey *survey, size_t seam) {
    if (!seam || seam == survey->iterations.count) return;
    struct iteration *before = &survey->iterations.items[seam - 1], *after = before + 1;
    after->start_time = before->end_time;
    if (before->last_number != after->number) return;
    survey_join_iterations(survey, seam - 1, seam - 1, seam);
    array_remove(&survey->iterations, seam, 1);
    for (size_t device = 0; device < DEVICE_COUNT; device++)
        if (survey->devices[device]) array_remove(&survey->devices[device]->iterations, seam, 1);
}

static void append(struct survey *whole, const struct survey *later, size_t node_count) {
    size_t seam = whole->iterations.count;
    for (size_t device = 0; device < DEVICE_COUNT; device++)
        if (whole->devices[device]) append_device(whole->devices[device], later->devices[device], node_count);
    for (size_t node = 0; node < node_count; node++) {
        whole->nodes[node].calls += later->nodes[node].calls;
        whole->nodes[node].ran |= later->nodes[node].ran;
    }
    array_each (iteration, &later->iterations) *array_push(&whole->iterations) = *iteration;
    mend_seam(whole, seam);
    array_each (failure, &later->failures) survey_add_failure(whole, *failure);
    whole->outside.count = 0;
    array_each (role, &later->outside) *array_push(&whole->outside) = *role;
    loops_append(&whole->loops, &later->loops);
    whole->failure_count += later->failure_count;
    whole->end = later->end;
    whole->completed_iterations = later->completed_iterations;
    if (later->stopped) whole->why_stopped = later->why_stopped;
    whole->stopped |= later->stopped;
}

static size_t count_pieces(const struct trace_process *trace) {
    for (size_t i = 0; i < trace->keyframes.count; i++) {
        const struct chunk *keyframe = &trace->keyframes.items[i];
        if (keyframe->flags & CHUNK_AFTER_CUT || keyframe->position <= (i ? keyframe[-1].position : 0)) return 1;
    }
    size_t count = MINIMUM((trace->keyframes.count + 1) / KEYFRAMES_A_PIECE, MOST_PIECES);
    return trace->flags & CHUNK_HAS_LOST ? 1 : MAXIMUM(count - count % 2, 1);
}

static struct survey *survey_whole(const struct process *process) {
    struct pieces pieces = {process, count_pieces(process->trace)};
    parallel_for(pieces.count, survey_piece, &pieces);
    struct survey *whole = pieces.surveys[0];
    for (size_t i = 1; i < pieces.count; i++) {
        append(whole, pieces.surveys[i], process->tree.nodes.count);
        whole->lost_events += pieces.surveys[i]->lost_events;
        survey_destroy(pieces.surveys[i]);
    }
    if (!whole->lost_events || pieces.count == 1) return whole;
    /* Two pieces can both have looked at the same damage, so only one pass counts it right. */
    survey_destroy(whole);
    progress_expect(process->run->progress, process->trace->event_count);
    return surveyor_run(process, WHOLE_RUN, process->run->progress);
}

struct survey *survey_create(const struct process *process, struct range range) {
    return surveyor_run(process, range, NULL);
}

void survey_destroy(struct survey *survey) {
    if (!survey) return;
    for (size_t device = 0; device < DEVICE_COUNT; device++) {
        if (!survey->devices[device]) continue;
        free(survey->devices[device]->nodes);
        array_clear(&survey->devices[device]->iterations);
        free(survey->devices[device]);
    }
    free(survey->nodes);
    array_clear(&survey->iterations);
    array_clear(&survey->failures);
    array_clear(&survey->outside);
    loops_clear(&survey->loops);
    free(survey);
}

static const struct survey *ensure_survey(const struct process *shared, bool expected) {
    struct process *process = (struct process *)shared; /* the cache is no part of what a caller sees */
    pthread_mutex_lock(&process->survey_lock);
    if (!process->survey) {
        if (!expected) progress_expect(process->run->progress, process->trace->event_count);
        process->survey = survey_whole(process);
    }
    pthread_mutex_unlock(&process->survey_lock);
    return process->survey;
}

const struct survey *survey_of(const struct process *process) { return ensure_survey(process, false); }

static void prepare_one(size_t index, void *processes) { ensure_survey(((struct process **)processes)[index], true); }

void survey_prepare(struct process *const *processes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!processes[i]->survey) progress_expect(processes[i]->run->progress, processes[i]->trace->event_count);
    parallel_for(count, prepare_one, (void *)processes);
}
