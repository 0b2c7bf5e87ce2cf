#include "analyze/measure/timeline.h"

#include "formats/base/parallel.h"
#include "formats/event/facts.h"

#include <math.h>

enum { PROGRESS_EVENTS = 1 << 15, MOST_PAUSES = 1 << 15, MOST_PIECES = 6, LEAST_PIECE_EVENTS = 1 << 20 };

const enum category stacking_order[CATEGORY_COUNT] = {
    CATEGORY_PARAMETER,
    CATEGORY_BUFFER,
    CATEGORY_OPTIMIZER,
    CATEGORY_WORKSPACE,
    CATEGORY_OTHER,
    CATEGORY_GRADIENT,
    CATEGORY_INPUT,
    CATEGORY_ACTIVATION,
    CATEGORY_UNSHARDED_PARAMETER,
    CATEGORY_UNSHARDED_GRADIENT,
    CATEGORY_ALL_GATHER,
    CATEGORY_REDUCE_SCATTER,
    CATEGORY_TEMPORARY,
};

struct range process_range(const struct process *process) {
    const struct trace_process *trace = process->trace;
    if (!trace->events.count) return (struct range){0, 0};
    uint64_t first = trace->events.items[0].chunk.position;
    return (struct range){first, MAXIMUM(first + 1, trace->end_position) - 1};
}

struct curve *curve_outline(const struct process *process, unsigned device) {
    struct curve *curve = memory_zeroed(1, sizeof *curve);
    *curve = (struct curve){.range = process_range(process), .stride = 2, .coarse = true};
    array_each (chunk, &process->trace->events) {
        const struct chunk_totals *totals = trace_process_totals(process->trace, chunk, device);
        struct sample *sample = array_push(&curve->samples);
        *sample = (struct sample){chunk->chunk.position, chunk->chunk.first_time, totals ? totals->peak_allocated : 0,
                                  totals ? totals->peak_reserved : 0};
        sample->categories[CATEGORY_OTHER] = (float)sample->allocated;
        curve->stride = MAXIMUM(curve->stride, chunk->chunk.count);
    }
    return curve;
}

static void take_levels(struct sample *sample, const struct instant *instant, const struct levels *levels) {
    sample->position = instant->position;
    sample->time = instant->time;
    sample->allocated = levels->allocated;
    sample->node = instant->node;
    sample->iteration = instant->context.iteration;
    sample->phase = instant->context.phase;
    sample->evaluating = instant->context.evaluating;
    sample->recomputing = instant->context.recomputing;
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        sample->categories[category] = (float)levels->categories[category];
}

/* Along time, a pause is drawn at the level of the sample before it, which must then be the last and not the highest.
 * That level is the present one without the step that ended the pause. */
static void add_pause(struct curve *curve, const struct instant *before, struct levels levels, const struct step *step,
                      unsigned device) {
    if (array_last(&curve->samples)->position == before->position) return;
    for (uint32_t i = 0; step->sign && step->holding->block.device == device && i < step->holding->share_count; i++) {
        uint64_t change = (uint64_t)step->sign * step->holding->shares[i].bytes;
        levels.categories[step->holding->shares[i].category] -= change;
        levels.allocated -= change;
    }
    uint64_t reserved = array_last(&curve->samples)->reserved;
    struct sample *sample = array_push(&curve->samples);
    take_levels(sample, before, &levels);
    sample->reserved = reserved;
}

static struct curve *follow(const struct process *process, unsigned device, struct range range, uint64_t stride,
                            struct progress *progress) {
    struct curve *curve = memory_zeroed(1, sizeof *curve);
    *curve = (struct curve){.range = range, .stride = stride};
    uint64_t pause = (process->trace->last_time - process->trace->first_time) / MOST_PAUSES + 1;
    struct replay *replay = replay_open(process, range.first);
    const struct instant *now = &replay_moment(replay)->instant;
    const struct levels *levels = &replay_moment(replay)->devices[device];
    struct instant before = {0};
    struct sample *sample = NULL;
    uint64_t start = 0, reported = range.first;
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        if (step->kind == STEP_RESTART || step->kind == STEP_WITHDRAW || now->position < range.first) continue;
        bool paused = sample && now->time - before.time > pause && now->position > before.position;
        if (paused) add_pause(curve, &before, *levels, step, device);
        if (!sample || paused || now->position - start >= curve->stride) {
            sample = array_push(&curve->samples);
            sample->position = start = now->position;
        }
        if (levels->allocated > sample->allocated || now->position == sample->position)
            take_levels(sample, now, levels);
        if (levels->has_reserved) sample->reserved = MAXIMUM(sample->reserved, levels->reserved);
        before = *now;
        if (now->position - reported < PROGRESS_EVENTS) continue;
        if (!progress_advance(progress, now->position - reported)) break;
        reported = now->position;
    }
    replay_close(replay);
    return curve;
}

struct curve *curve_create(const struct process *process, unsigned device, struct range range, size_t most) {
    return follow(process, device, range, (range.last - range.first) / most + 1, NULL);
}

struct pieces {
    const struct process *process;
    unsigned device;
    struct progress *progress;
    struct curve *whole, *curves[MOST_PIECES];
    uint64_t length; /* of each */
};

static void create_piece(size_t index, void *context) {
    struct pieces *pieces = context;
    struct range range = {pieces->whole->range.first + index * pieces->length, pieces->whole->range.last};
    range.last = range.first + MINIMUM(range.last - range.first, pieces->length - 1);
    pieces->curves[index] = follow(pieces->process, pieces->device, range, pieces->whole->stride, pieces->progress);
}

struct curve *curve_overview(const struct process *process, unsigned device, struct progress *progress) {
    struct curve *whole = memory_zeroed(1, sizeof *whole);
    whole->range = process_range(process);
    uint64_t span = whole->range.last - whole->range.first;
    size_t count = MINIMUM(span / LEAST_PIECE_EVENTS + 1, MINIMUM(parallel_cores(), MOST_PIECES));
    whole->stride = span / CURVE_MOST_SAMPLES + 1;
    struct pieces pieces = {process, device, progress, whole, .length = span / count + 1};
    progress_expect(progress, span);
    parallel_for(count, create_piece, &pieces);
    for (size_t i = 0; i < count; i++) {
        array_reserve(&whole->samples, whole->samples.count + pieces.curves[i]->samples.count);
        array_each (sample, &pieces.curves[i]->samples) *array_push(&whole->samples) = *sample;
        curve_destroy(pieces.curves[i]);
    }
    return whole;
}

void curve_destroy(struct curve *curve) {
    if (!curve) return;
    array_clear(&curve->samples);
    free(curve);
}

struct replay *timeline_open_at_peak(const struct process *process, unsigned device) {
    uint64_t peak = process_stated_peak(process, device);
    const struct chunk *chunk = NULL;
    array_each (candidate, &process->trace->events) {
        const struct chunk_totals *totals = trace_process_totals(process->trace, candidate, device);
        if (!chunk && totals && totals->peak_allocated == peak) chunk = &candidate->chunk;
    }
    struct replay *replay = replay_open(process, chunk ? chunk->position : 0);
    const struct levels *levels = &replay_moment(replay)->devices[device];
    while (chunk && levels->allocated < peak && replay_next_until(replay, chunk->position + chunk->count - 1)) continue;
    return replay;
}

size_t curve_count_before(const struct curve *curve, uint64_t place, bool by_time) {
    size_t low = 0, high = curve->samples.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample_place(&curve->samples.items[middle], by_time) < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct sample *curve_highest(const struct curve *curve, size_t first, size_t end) {
    const struct sample *highest = &curve->samples.items[first];
    for (const struct sample *sample = highest; sample < curve->samples.items + end; sample++)
        if (sample->allocated > highest->allocated) highest = sample;
    return highest;
}

uint64_t window_start(const struct window *window, int column) {
    return window->first + (uint64_t)((__uint128_t)window->span * (unsigned)column / (unsigned)window->columns);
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

int window_find(const struct window *window, const struct instant *instant) {
    uint64_t place = window->by_time ? instant->time : instant->position;
    return window_contains(window, place) ? window_column(window, place) : -1;
}

/* Whether the events before that sample were cut from the trace, or lost. A few in a row may just give no step. */
static bool is_gap(const struct curve *curve, size_t index) {
    const struct sample *samples = curve->samples.items;
    return index < curve->samples.count && !curve->aligned &&
           samples[index].position - samples[index - 1].position > 2 * curve->stride + 64;
}

struct slot window_slot(const struct window *window, const struct curve *curve, int column) {
    size_t first = curve_count_before(curve, window_start(window, column), window->by_time);
    size_t end = curve_count_before(curve, window_end(window, column), window->by_time);
    struct slot slot = {.carried = first >= end};
    if (slot.carried && (!first || is_gap(curve, first))) return slot;
    if (slot.carried) end = first--;
    slot.sample = curve_highest(curve, first, end);
    for (size_t i = first; i < end; i++) slot.reserved = MAXIMUM(slot.reserved, curve->samples.items[i].reserved);
    return slot;
}

/* The end of the stretch that starts at `first`. An iteration has up to three: until its first backward pass, until
 * its optimizer step, and the rest. Later passes, as of microbatches, start none. */
static size_t stretch_end(const struct curve *curve, size_t first, uint64_t *name) {
    const struct sample *samples = curve->samples.items;
    uint8_t phase = samples[first].phase;
    if (phase != PHASE_BACKWARD && phase != PHASE_OPTIMIZER) phase = PHASE_FORWARD;
    *name = (uint64_t)samples[first].iteration * PHASE_COUNT + phase;
    size_t end = first + 1;
    while (end < curve->samples.count && samples[end].iteration == samples[first].iteration &&
           (samples[end].phase <= phase || samples[end].phase == PHASE_OTHER))
        end++;
    return end;
}

static int by_position(const void *first, const void *second) {
    return COMPARE(((const struct sample *)first)->position, ((const struct sample *)second)->position);
}

void curve_align(struct curve *curve, const struct curve *model) {
    struct map starts = {0};
    uint64_t name;
    for (size_t first = 0, end; first < model->samples.count; first = end) {
        end = stretch_end(model, first, &name);
        map_put(&starts, name, first + 1);
    }
    size_t kept = 0;
    for (size_t first = 0, end; first < curve->samples.count; first = end) {
        end = stretch_end(curve, first, &name);
        size_t start = map_get(&starts, name), length = start ? stretch_end(model, start - 1, &name) - (start - 1) : 0;
        for (size_t i = first; length && i < end; i++) {
            const struct sample *place = &model->samples.items[start - 1 + (i - first) * length / (end - first)];
            struct sample *sample = &curve->samples.items[kept++];
            *sample = curve->samples.items[i];
            sample->position = place->position;
            sample->time = place->time;
        }
    }
    curve->samples.count = kept;
    /* Samples that now share a position must become one, the highest, for their order to be known. */
    array_sort(&curve->samples, by_position);
    kept = 0;
    array_each (sample, &curve->samples) {
        struct sample *last = kept ? &curve->samples.items[kept - 1] : NULL;
        if (!last || last->position != sample->position)
            curve->samples.items[kept++] = *sample;
        else if (sample->allocated > last->allocated)
            *last = *sample;
    }
    curve->samples.count = kept;
    curve->aligned = true;
    map_clear(&starts);
}

/* Importing PyTorch takes seconds in which there is nothing to draw, and what was live before recording began did not
 * come in the order in which it is stated. */
static struct instant after_prelude(const struct scope *scope, struct range range) {
    struct replay *replay = replay_open(scope->process, range.first);
    const struct levels *levels = &replay_moment(replay)->devices[scope->device];
    for (const struct step *step; !range.first && (step = replay_next_until(replay, scope->levels->peak.position));) {
        const struct event *event = step->event;
        bool is_stated =
            event->kind == EVENT_ROLE ||
            ((event->kind == EVENT_ALLOCATE || event->kind == EVENT_SEGMENT_ADD) && event->flags & MEMORY_PREEXISTING);
        if (!is_stated && (levels->allocated || levels->reserved)) break;
    }
    struct instant start = replay_moment(replay)->instant;
    replay_close(replay);
    return start;
}

static struct window choose_window(const struct scope *scope, struct range range) {
    struct instant start = after_prelude(scope, range);
    struct range shown = {UINT64_MAX, 0};
    array_each (iteration, &scope->survey->iterations) {
        if (iteration->range.last < range.first || iteration->range.first > range.last) continue;
        shown = (struct range){MINIMUM(shown.first, iteration->start_time), MAXIMUM(shown.last, iteration->end_time)};
    }
    shown.first = MAXIMUM(shown.first, start.time);
    bool by_time = !catalog_fact(scope->process->catalog, FACT_NO_TIMES) && shown.last > shown.first;
    if (!by_time) shown = (struct range){MINIMUM(MAXIMUM(range.first, start.position), range.last), range.last};
    return (struct window){shown.first, MINIMUM(shown.last - shown.first, UINT64_MAX - 1) + 1, by_time,
                           TIMELINE_COLUMNS};
}

static void take_slot(struct timeline_column *column, struct slot slot) {
    const struct sample *sample = slot.sample;
    column->levels = (struct levels){sample->allocated, slot.reserved};
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        column->levels.categories[category] = (uint64_t)fminf(sample->categories[category], 0x1p63F);
    column->instant = (struct instant){sample->position, sample->time, .node = sample->node};
    column->instant.context = (struct context){.iteration = sample->iteration,
                                               .phase = sample->phase,
                                               .evaluating = sample->evaluating,
                                               .recomputing = sample->recomputing};
}

struct timeline *timeline_create(const struct scope *scope, struct range range) {
    struct timeline *timeline = memory_zeroed(1, sizeof *timeline);
    range.last = MAXIMUM(range.first, MINIMUM(range.last, process_range(scope->process).last));
    timeline->window = choose_window(scope, range);
    struct curve *curve = curve_create(scope->process, scope->device, range, CURVE_MOST_SAMPLES);
    for (int i = 0; i < TIMELINE_COLUMNS; i++) {
        struct slot slot = window_slot(&timeline->window, curve, i);
        if (slot.sample)
            take_slot(&timeline->columns[i], slot);
        else if (i)
            timeline->columns[i].instant = timeline->columns[i - 1].instant;
        timeline->highest = MAXIMUM(timeline->highest, slot.reserved);
    }
    curve_destroy(curve);
    timeline->peak = (size_t)MAXIMUM(window_find(&timeline->window, &scope->levels->peak), 0);
    struct levels *peak = &timeline->columns[timeline->peak].levels;
    peak->allocated = scope->levels->peak_allocated;
    memcpy(peak->categories, scope->levels->peak_categories, sizeof peak->categories);
    timeline->highest = MAXIMUM(timeline->highest, peak->allocated);
    return timeline;
}

double axis_round_step(double value) {
    double power = pow(10, floor(log10(value))), leading = value / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}
