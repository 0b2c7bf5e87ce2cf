/* Loads the parts of a run that decide its peak, within a bound on events, and tries cures on them. */
#include "analyze/findings/internal.h"
#include "analyze/predict/script/play.h"
#include "analyze/replay/ending.h"
#include "analyze/replay/stacks.h"

#include <math.h>

enum {
    WHOLE_EVENTS = 1 << 18,
    REACH_EVENTS = 1 << 15, /* to each side of a long iteration's peak, and again as a run-up */
    MOST_KINDS = 5,
    LEAST_SAVING = 16 << 10,
    LEAST_PERCENT = 2,
};

static int by_first(const void *a, const void *b) {
    return COMPARE(((const struct range *)a)->first, ((const struct range *)b)->first);
}

/* Iterations that hold the same passes, and about as many events, answer a change alike. */
static uint64_t kind_of(const struct iteration *row) {
    uint64_t length = (uint64_t)(4 * log2((double)(row->range.last - row->range.first) + 1));
    return length << 16 | (uint64_t)MINIMUM(row->number, 2) << 8 | row->holds;
}

static void count_row(struct ranges *counted, struct range row, uint64_t peak) {
    struct range near = {peak - MINIMUM(peak - row.first, REACH_EVENTS), MINIMUM(row.last, peak + REACH_EVENTS)};
    *array_push(counted) = near;
    if (near.last < row.last) /* the optimizer's step is there */
        *array_push(counted) = (struct range){MAXIMUM(near.last + 1, row.last - REACH_EVENTS), row.last};
}

static void choose_rows(struct adviser *adviser) {
    const struct survey *survey = adviser->scope->survey;
    const struct iteration_levels *levels = adviser->scope->levels->iterations.items;
    struct map highest = {0}; /* from a kind to its row, plus 1 */
    for (size_t i = 0; i < survey->iterations.count; i++) {
        uint64_t kind = kind_of(&survey->iterations.items[i]), best = map_get(&highest, kind);
        if (!best || levels[i].peak_allocated > levels[best - 1].peak_allocated) map_put(&highest, kind, i + 1);
    }
    for (size_t taken = 0; highest.count && taken <= MOST_KINDS; taken++) {
        size_t row = SIZE_MAX;
        for (size_t slot = 0; slot < highest.capacity; slot++) {
            size_t other = highest.entries[slot].value - 1;
            if (other != SIZE_MAX && (row == SIZE_MAX || levels[other].peak_allocated > levels[row].peak_allocated))
                row = other;
        }
        map_remove(&highest, kind_of(&survey->iterations.items[row]));
        if (taken < MOST_KINDS)
            count_row(&adviser->counted, survey->iterations.items[row].range, levels[row].peak_position);
        else
            adviser->floor = levels[row].peak_allocated;
    }
    map_clear(&highest);
    *array_push(&adviser->counted) = (struct range){adviser->peak_position, adviser->peak_position};
    array_sort(&adviser->counted, by_first);
}

/* Release the result with array_clear(). */
static struct ranges with_margins(const struct ranges *counted) {
    struct ranges wide = {0};
    array_each (range, counted) {
        uint64_t margin = MINIMUM(2 * (range->last - range->first) + 1, REACH_EVENTS);
        struct range next = {range->first - MINIMUM(range->first, margin), range->last + margin};
        for (; wide.count && array_last(&wide)->last + 1 >= next.first; wide.count--)
            next = (struct range){MINIMUM(next.first, array_last(&wide)->first),
                                  MAXIMUM(next.last, array_last(&wide)->last)};
        *array_push(&wide) = next;
    }
    return wide;
}

/* A recording that the program stopped itself does not know how the process ended. */
static bool ran_to_its_end(const struct process *process) {
    return !ending_of(process)->failed &&
           (ending_of(process)->kind == ENDING_EXIT || !trace_reader_damage(process->trace->reader).unfinished);
}

void adviser_load(struct adviser *adviser) {
    const struct process *process = adviser->process;
    struct scope *scope = &adviser->steady;
    *scope = *adviser->scope;
    adviser->scope = scope;
    tuning_find(&adviser->tuning, process, scope->survey, scope->device);
    scope->levels = tuning_levels(&adviser->tuning, scope->survey, scope->device);
    adviser->peak = scope->levels->peak_allocated;
    adviser->peak_position = scope->levels->peak.position;
    struct range range = {scope->range.first, MAXIMUM(scope->range.first, scope->survey->end.position)};
    adviser->whole = range.last - range.first <= WHOLE_EVENTS;
    if (adviser->whole)
        *array_push(&adviser->counted) = range;
    else
        choose_rows(adviser);
    struct ranges read = with_margins(&adviser->counted);
    script_load_ranges(&adviser->script, process, &adviser->tuning, scope->device, &read);
    bool reaches_end = array_last(&read)->last + 1 >= process->trace->end_position;
    array_clear(&read);
    passes_find(&adviser->passes, &adviser->script, process, reaches_end && ran_to_its_end(process));
    optimized_find(&adviser->optimized, scope, adviser->peak_position);
    adviser->peak_place = MAXIMUM(script_place_after(&adviser->script, adviser->peak_position), 1) - 1;
    adviser->cure.script = &adviser->script;
}

void adviser_clear(struct adviser *adviser) {
    optimized_clear(&adviser->optimized);
    passes_clear(&adviser->passes);
    script_clear(&adviser->script);
    array_clear(&adviser->counted);
    tuning_clear(&adviser->tuning);
}

void cure_remove(struct adviser *adviser, struct share_of_peak *share, const struct script_block *block, uint64_t from,
                 uint64_t until) {
    edit_suspend(&adviser->cure, (uint32_t)(block - adviser->script.blocks.items), (uint32_t)from, (uint32_t)until);
    if (!share || !adviser_is_at_peak(adviser, block) || adviser->peak_place < from || adviser->peak_place >= until)
        return;
    share->bytes += block->recorded.size;
    share->blocks++;
    if (!share->largest || block->recorded.size > share->largest->recorded.size) share->largest = block;
}

void cure_shrink(struct adviser *adviser, const struct script_block *block, uint64_t size) {
    if (size >= block->recorded.size) return;
    struct action birth = adviser->script.actions.items[block->birth];
    birth.event.size = size;
    edit_insert(&adviser->cure, block->birth, birth);
    edit_drop(&adviser->cure, block->birth);
}

void cure_need(struct adviser *adviser, uint64_t bytes) {
    if (!bytes) return;
    edit_insert(&adviser->cure, adviser->peak_place, (struct action){{EVENT_ALLOCATE, .size = bytes}});
    edit_insert(&adviser->cure, adviser->peak_place + 1, (struct action){{EVENT_FREE}});
}

uint64_t cure_saving(struct adviser *adviser) {
    uint64_t peak = play_edited(&adviser->cure, &adviser->counted);
    edit_discard(&adviser->cure);
    return adviser->peak - MINIMUM(adviser->peak, MAXIMUM(peak, adviser->floor));
}

struct finding *adviser_propose(struct adviser *adviser, const struct script_block *example) {
    if (!example) {
        edit_discard(&adviser->cure);
        return NULL;
    }
    uint64_t saving = cure_saving(adviser);
    if (saving < MAXIMUM(LEAST_SAVING, adviser->peak / 100 * LEAST_PERCENT)) return NULL;
    struct finding *finding = array_push(adviser->findings);
    *finding = (struct finding){.saving = saving,
                                .estimated = !adviser->whole,
                                .position = adviser->peak_position,
                                .frame = stack_user_frame(adviser->process, example->recorded.stack),
                                .node = example->node};
    return finding;
}
