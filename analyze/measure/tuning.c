/* Such a block is scratch: it is freed before anything else is allocated. It shows two signs: it takes most of what is
 * free, and its segment goes straight back to the device. And it does not come again for work of the same size. */
#include "analyze/measure/tuning.h"

#include "analyze/measure/capacity.h"
#include "analyze/replay/retries.h"

enum { SMALLEST = 4 << 20, FIRST_EVENTS = 1 << 16, PEAK_REACH = 1 << 10, MOST_KEPT = 1 << 18, PLAIN_RATIO = 16 };

struct scratch {
    struct instant instant;
    uint64_t size, address;
    uint64_t site; /* its line, module and pass */
    uint64_t work; /* the same, with the model's input and the size of the newest other block */
    bool fills, freed, returned, call_ended;
};

/* Of a site that has had a suspect. */
struct history {
    uint64_t recurring;                  /* the largest that came again for the same work */
    uint64_t plain;                      /* the largest that showed no sign */
    uint32_t iterations, last_iteration; /* that had a suspect */
};

struct finder {
    const struct process *process;
    unsigned device;
    uint64_t room;
    struct scratch latest; /* of no size unless it is the last block made */
    uint32_t shape;
    struct event failure;             /* of no kind unless it is the last request */
    ARRAY(struct scratch) suspects;   /* those that show a sign */
    struct map sites, first_suspects; /* by site and by work: indices plus 1 */
    ARRAY(struct history) histories;
};

static struct history *history_of(const struct finder *finder, const struct scratch *scratch) {
    return &finder->histories.items[map_get(&finder->sites, scratch->site) - 1];
}

/* The allocator also returns segments when it needs room, but not one that could have served the next request. */
static void settle(struct finder *finder, uint64_t next_request) {
    struct scratch scratch = finder->latest;
    finder->latest.size = 0;
    if (!scratch.size || !scratch.freed) return;
    scratch.returned &= next_request <= scratch.size;
    bool is_suspect = (scratch.fills || scratch.returned) && finder->suspects.count < MOST_KEPT;
    if (!map_get(&finder->sites, scratch.site)) {
        if (!is_suspect) return;
        *array_push(&finder->histories) = (struct history){0};
        map_put(&finder->sites, scratch.site, finder->histories.count);
    }
    struct history *history = history_of(finder, &scratch);
    uint32_t iteration = scratch.instant.context.iteration;
    uint64_t first = map_get(&finder->first_suspects, scratch.work);
    if (first && finder->suspects.items[first - 1].instant.context.iteration != iteration)
        history->recurring = MAXIMUM(history->recurring, scratch.size);
    if (!is_suspect) {
        history->plain = MAXIMUM(history->plain, scratch.size);
        return;
    }
    *array_push(&finder->suspects) = scratch;
    if (!first) map_put(&finder->first_suspects, scratch.work, finder->suspects.count);
    history->iterations += history->last_iteration != iteration;
    history->last_iteration = iteration;
}

static uint64_t size_before(const struct holding *holding) {
    const struct holding *before = holding->previous;
    while (before && before->block.device != holding->block.device) before = before->previous;
    return before ? block_asked_for(&before->block) : 0;
}

static void note_birth(struct finder *finder, const struct holding *holding, const struct moment *now) {
    const struct block *block = &holding->block;
    settle(finder, block->size);
    if (block->size >= SMALLEST && phase_is_pass(block->phase) && !block->roles.count) {
        uint64_t before = now->devices[finder->device].allocated - block->size;
        uint64_t site = map_mix((uint64_t)block->stack << 32 | now->instant.node) + block->phase;
        bool was_refused = finder->failure.kind && finder->failure.stack == block->stack;
        bool takes_most = finder->room && block->size >= (finder->room - MINIMUM(finder->room, before)) / 2;
        finder->latest = (struct scratch){now->instant,
                                          block->size,
                                          block->address,
                                          site,
                                          map_mix(site + finder->shape) + size_before(holding),
                                          .fills = was_refused || takes_most};
    }
    finder->failure.kind = 0;
}

static void note_step(struct finder *finder, const struct step *step, const struct moment *now) {
    const struct event *event = step->event;
    struct scratch *latest = &finder->latest;
    if (step->kind == STEP_RESTART) latest->size = 0;
    /* A block that outlives its call is a result, and a release that comes after the call is the program's own. */
    latest->call_ended |= step->kind == STEP_ENTER || step->kind == STEP_EXIT;
    if (event->kind == EVENT_CALL_INPUT && event->shape) finder->shape = event->shape;
    if (event->device != finder->device) return;
    if (step->kind == STEP_BIRTH) {
        note_birth(finder, step->holding, now);
    } else if (step->kind == STEP_DEATH) {
        latest->freed |= !latest->call_ended && step->holding->block.birth == latest->instant.position;
    } else if (event->kind == EVENT_SEGMENT_REMOVE && !latest->call_ended) {
        /* Pages that it shares with its neighbours stay, so its middle is what tells. */
        uint64_t middle = latest->address + latest->size / 2;
        latest->returned |= latest->freed && !segment_set_find(&now->segments, finder->device, middle);
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        settle(finder, event->size);
        finder->failure = *event;
    }
}

static void walk(struct finder *finder, struct range range) {
    struct replay *replay = replay_open(finder->process, range.first);
    for (const struct step *step; (step = replay_next_until(replay, range.last));)
        note_step(finder, step, replay_moment(replay));
    settle(finder, 0);
    replay_close(replay);
}

static void finder_empty(struct finder *finder) {
    array_clear(&finder->suspects);
    map_clear(&finder->first_suspects);
    map_clear(&finder->sites);
    array_clear(&finder->histories);
}

/* With one sign alone, another iteration must have done without it. Its size alone could be the longest batch's. */
static bool is_tuning(const struct finder *finder, const struct scratch *scratch) {
    const struct history *history = history_of(finder, scratch);
    if (history->recurring >= scratch->size / 2) return false;
    if (scratch->fills && scratch->returned) return true;
    return history->iterations < survey_of(finder->process)->completed_iterations &&
           (scratch->returned || (history->last_iteration == 1 && history->plain < scratch->size / PLAIN_RATIO));
}

/* An iteration's highest level is at its start or at a birth, and no birth falls within such a block's life. */
static void measure_row(struct tuning *tuning, const struct process *process, unsigned device, struct range range,
                        struct iteration_levels *row) {
    struct replay *replay = replay_open(process, range.first);
    const struct levels *levels = &replay_moment(replay)->devices[device];
    *row = (struct iteration_levels){row->start_allocated, row->start_allocated, row->end_allocated, 0, range.first};
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        if (step->kind != STEP_BIRTH || step->event->device != device || tuning_has(tuning, step->holding->block.birth))
            continue;
        row->peak_reserved = MAXIMUM(row->peak_reserved, levels->reserved);
        if (levels->allocated <= row->peak_allocated) continue;
        row->peak_allocated = levels->allocated;
        row->peak_position = step->holding->block.birth;
    }
    replay_close(replay);
}

static void measure_levels(struct tuning *tuning, const struct finder *finder, const struct survey *survey) {
    struct device_survey *levels = &tuning->levels;
    *levels = *survey->devices[finder->device];
    size_t count = levels->iterations.count;
    levels->iterations.items = memory_copy(levels->iterations.items, count * sizeof *levels->iterations.items);
    levels->iterations.capacity = count;
    levels->peak_allocated = levels->peak_reserved = 0;
    const struct scratch *next = finder->suspects.items, *end = next + finder->suspects.count;
    for (size_t i = 0; i < count; i++) {
        struct range range = survey->iterations.items[i].range;
        struct iteration_levels *row = &levels->iterations.items[i];
        bool has_block = false;
        for (; next < end && next->instant.position <= range.last; next++)
            has_block |= tuning_has(tuning, next->instant.position);
        if (has_block) measure_row(tuning, finder->process, finder->device, range, row);
        levels->peak_reserved = MAXIMUM(levels->peak_reserved, row->peak_reserved);
        if (row->peak_allocated <= levels->peak_allocated) continue;
        levels->peak_allocated = row->peak_allocated;
        levels->peak.position = row->peak_position;
    }
    struct replay *replay = replay_open_after(finder->process, levels->peak.position);
    levels->peak = replay_moment(replay)->instant;
    memcpy(levels->peak_categories, replay_moment(replay)->devices[finder->device].categories,
           sizeof levels->peak_categories);
    replay_close(replay);
}

static void choose(struct tuning *tuning, const struct finder *finder, struct range range) {
    array_each (scratch, &finder->suspects) {
        uint64_t birth = scratch->instant.position;
        if (birth < range.first || birth > range.last || !is_tuning(finder, scratch)) continue;
        map_put(&tuning->blocks, birth, scratch->size);
        tuning->stay_cached |= !scratch->returned;
        if (scratch->size <= tuning->largest) continue;
        tuning->largest = scratch->size;
        tuning->stack = scratch->instant.context.stack;
    }
}

void tuning_find(struct tuning *tuning, const struct process *process, const struct survey *survey, unsigned device) {
    *tuning = (struct tuning){0};
    if (!device_is_cuda(device) || !survey->devices[device] || !survey->iterations.count) return;
    struct finder finder = {process, device, capacity_for_tensors(process, device)};
    uint64_t peak = survey->devices[device]->peak.position;
    walk(&finder, (struct range){0, FIRST_EVENTS});
    if (process->trace->end_position > FIRST_EVENTS) {
        if (!finder.suspects.count) walk(&finder, (struct range){peak - MINIMUM(peak, PEAK_REACH), peak + PEAK_REACH});
        bool has_suspects = finder.suspects.count;
        finder_empty(&finder);
        if (has_suspects) walk(&finder, WHOLE_RUN);
    }
    choose(tuning, &finder, (struct range){survey->iterations.items[0].range.first, survey->end.position});
    if (tuning->blocks.count) measure_levels(tuning, &finder, survey);
    tuning->make_peak = tuning_has(tuning, peak);
    finder_empty(&finder);
}

void tuning_clear(struct tuning *tuning) {
    map_clear(&tuning->blocks);
    array_clear(&tuning->levels.iterations);
}
