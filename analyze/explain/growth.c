#include "analyze/explain/growth.h"

#include "analyze/explain/census.h"
#include "analyze/explain/room.h"
#include "analyze/replay/stacks.h"
#include "formats/event/facts.h"

enum {
    ROWS_TO_SKIP_WARM_UP = 6, /* a run with this many can spare its first */
    FEWEST_RISES = 3,
    SHORTEST_CLIMB = 5,
    CPU_SCALAR_BYTES = 64,
    CUDA_SCALAR_BYTES = 512,
    SAVED_BLOCKS = 4, /* an iteration: more than a program would keep by hand */
};

/* Where a series reached new heights. */
struct rises {
    size_t count, first, last; /* indices of the first and last that did */
    size_t longest_gap;
    uint64_t highest;
};

static struct rises rises_of(const uint64_t *series, size_t count) {
    struct rises rises = {.highest = series[0]};
    for (size_t i = 1; i < count; i++) {
        if (series[i] <= rises.highest) continue;
        if (rises.count++)
            rises.longest_gap = MAXIMUM(rises.longest_gap, i - rises.last);
        else
            rises.first = i;
        rises.last = i;
        rises.highest = series[i];
    }
    return rises;
}

static double slope(const struct census *census, const uint64_t *series, size_t first, size_t last) {
    double iterations = (double)census->counts[last].iteration - census->counts[first].iteration;
    return iterations > 0 ? ((double)series[last] - (double)series[first]) / iterations : 0;
}

/* A queue that has filled up stops rising, and a cache rises ever more slowly. */
static bool keeps_rising(const struct census *census, const uint64_t *series, struct rises rises) {
    size_t last = census->count - 1, middle = (rises.first + rises.last) / 2;
    if (rises.count < MINIMUM(FEWEST_RISES, last) || last - rises.last >= rises.longest_gap) return false;
    if (series[last] < rises.highest - rises.highest / 10) return false;
    return rises.count < 2 * FEWEST_RISES ||
           3 * slope(census, series, middle, rises.last) >= slope(census, series, rises.first, middle);
}

/* A size that depends on the data can rise a few times in a row by chance, but not by equal steps. */
static bool rises_by_design(const uint64_t *series, size_t count, struct rises rises) {
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 1; i < count; i++) {
        if (series[i] < series[i - 1]) return false;
        if (series[i] == series[i - 1] || !series[i - 1]) continue;
        least = MINIMUM(least, series[i] - series[i - 1]);
        most = MAXIMUM(most, series[i] - series[i - 1]);
    }
    return rises.count >= 2 * FEWEST_RISES || most - least <= most / 8;
}

/* Sequences that get longer make every tensor larger, a mask by the square. Lengths at random now and then set a
 * record, which a cached table follows. */
static bool follows_input(const struct census *census, const uint64_t *bytes, struct rises rises) {
    uint64_t first = census->counts[0].input, most = first, least = first;
    for (size_t i = 1; i < census->count; i++) {
        most = MAXIMUM(most, census->counts[i].input);
        least = MINIMUM(least, census->counts[i].input);
    }
    if (most == least) return false;
    if (4 * rises.count < 3 * (census->count - 1)) return true;
    double longer = first ? (double)census->counts[census->count - 1].input / (double)first : 1;
    return (double)rises.highest <= 1.1 * longer * longer * (double)bytes[0];
}

static struct leak leak_of(const struct census *census, const struct census_site *site, enum leak_cause cause,
                           const uint64_t *bytes, struct rises rises) {
    size_t last = census->count - 1;
    double rate = slope(census, bytes, rises.first, rises.last);
    return (struct leak){cause,
                         site->key,
                         site->stack,
                         site->node,
                         rate > 0 ? (uint64_t)(rate + 0.5) : 0,
                         site->amounts[last].bytes,
                         census->counts[last].position,
                         census->counts[rises.first - 1].iteration,
                         census->counts[last].iteration};
}

/* A leak's `rate` is 0 where the site has none. `blocks` gets how many it adds an iteration. */
static struct leak judge_site(const struct census *census, const struct census_site *site, double *blocks) {
    uint64_t bytes[CENSUS_MOST_COUNTS] = {0}, old_bytes[CENSUS_MOST_COUNTS] = {0}, old_blocks[CENSUS_MOST_COUNTS] = {0};
    for (size_t i = 0; i < census->count; i++) {
        bytes[i] = site->amounts[i].requested;
        old_bytes[i] = site->amounts[i].old_bytes;
        old_blocks[i] = site->amounts[i].old_blocks;
    }
    struct rises rises = rises_of(old_blocks, census->count);
    *blocks = slope(census, old_blocks, rises.first, rises.last);
    if (keeps_rising(census, old_blocks, rises)) return leak_of(census, site, LEAK_TENSOR, old_bytes, rises);
    if (rises.count >= FEWEST_RISES) return (struct leak){0};
    rises = rises_of(bytes, census->count);
    if (!keeps_rising(census, bytes, rises) || !rises_by_design(bytes, census->count, rises) ||
        follows_input(census, bytes, rises))
        return (struct leak){0};
    return leak_of(census, site, LEAK_GROWING_BUFFER, bytes, rises);
}

struct graph_records {
    struct range range;
    size_t within;
    uint64_t last_position;
};

/* Capture writes one whenever more autograd nodes are alive, as a model is called, than ever before. */
static bool count_graph_record(const struct record *record, void *context) {
    struct graph_records *records = context;
    if (record->position > records->range.last) return false;
    records->within += record->position >= records->range.first;
    records->last_position = record->position;
    return true;
}

static bool graphs_pile_up(const struct scope *scope, size_t first, size_t last) {
    const struct iteration *rows = scope->survey->iterations.items;
    struct graph_records records = {{rows[first].range.last, rows[last].range.last}};
    trace_process_records(scope->process->trace, "graph", count_graph_record, &records);
    return records.within >= MINIMUM(FEWEST_RISES, last - first) &&
           records.last_position >= rows[last - (last - first) / 4].range.first;
}

static bool is_beside(const struct process *process, uint32_t stack, uint32_t other) {
    const struct frame *a = catalog_frame(process->catalog, stack_user_frame(process, stack));
    const struct frame *b = catalog_frame(process->catalog, stack_user_frame(process, other));
    return a->file == b->file && a->line <= b->line + 1 && b->line <= a->line + 1;
}

/* A graph also holds what its operations were given: the batch, and the targets that were made beside it. */
static void blame_graph(struct leaks *leaks, const struct census *census, const struct process *process) {
    uint32_t input = 0;
    uint64_t rate = 0;
    for (size_t i = 0; i < leaks->count; i++) {
        const struct census_site *site = &census->sites.items[i];
        struct leak *leak = &leaks->items[i];
        if (!leak->rate || !(site->with_graph || site->inputs)) continue;
        if (site->inputs) input = site->stack;
        if (leak->cause != LEAK_TENSOR) continue;
        leak->cause = LEAK_GRAPH;
        rate += leak->rate;
    }
    array_each (leak, leaks) {
        if (leak->cause == LEAK_TENSOR &&
            (leak->rate <= rate / 20 || (input && is_beside(process, leak->stack, input))))
            leak->cause = LEAK_GRAPH;
    }
}

/* Appends the leaks that the rows from `first` to `last` show. */
static void compare_rows(struct growth *growth, const struct scope *scope, size_t first, size_t last, bool released) {
    struct census census = {0};
    struct leaks found = {0}; /* one for each of the census's sites */
    ARRAY(bool) scalars = {0};
    double saved_blocks = 0, scalar = scope->device == DEVICE_CPU ? CPU_SCALAR_BYTES : CUDA_SCALAR_BYTES;
    census_take(&census, scope, first, last);
    array_each (site, &census.sites) {
        double blocks;
        struct leak leak = judge_site(&census, site, &blocks);
        *array_push(&found) = leak;
        *array_push(&scalars) =
            leak.cause == LEAK_TENSOR ? (double)site->largest <= scalar : leak.rate <= CPU_SCALAR_BYTES;
        if (leak.rate && leak.cause == LEAK_TENSOR && site->with_graph) saved_blocks += blocks;
    }
    if (growth->cause_inferred ? saved_blocks >= SAVED_BLOCKS : graphs_pile_up(scope, first, last))
        blame_graph(&found, &census, scope->process);
    for (size_t i = 0; i < found.count; i++) {
        struct leak *leak = &found.items[i];
        struct leaks *list =
            leak->cause != LEAK_GRAPH && (released || scalars.items[i]) ? &growth->harmless : &growth->leaks;
        leak->released = released;
        if (leak->rate) *array_push(list) = *leak;
    }
    array_clear(&scalars);
    array_clear(&found);
    census_clear(&census);
}

/* The longest climb that ended in a fall, as when a sum is reset with each epoch. Microbatches that wait for one
 * backward pass climb too, and are no leak. */
static void compare_climb(struct growth *growth, const struct scope *scope) {
    const struct iteration_levels *levels = scope->levels->iterations.items;
    const struct iteration *rows = scope->survey->iterations.items;
    size_t first = 0, last = 0;
    for (size_t start = growth->first_row, i = start; i < growth->last_row; i++) {
        if (levels[i + 1].end_allocated >= levels[i].end_allocated) continue;
        if (i - start > last - first) first = start, last = i;
        start = i + 1;
    }
    uint64_t height = levels[last].end_allocated - levels[first].end_allocated;
    if (last - first + 1 < SHORTEST_CLIMB || height < scope->levels->peak_allocated / 10) return;
    bool waited = !(rows[last - 1].holds & ITERATION_BACKWARD) && rows[last + 1].holds & ITERATION_BACKWARD;
    if (!waited) compare_rows(growth, scope, first, last, true);
}

static void drop_key(struct leaks *leaks, uint64_t key) {
    size_t kept = 0;
    array_each (leak, leaks) {
        if (leak->key != key) leaks->items[kept++] = *leak;
    }
    leaks->count = kept;
}

static void add_garbage(struct growth *growth, const struct scope *scope) {
    struct leaks garbage = {0};
    garbage_find(&garbage, scope);
    array_each (leak, &garbage) {
        drop_key(&growth->leaks, leak->key);
        drop_key(&growth->harmless, leak->key);
        struct leaks *list = leak->held < scope->levels->peak_allocated / 200 ? &growth->harmless : &growth->leaks;
        *array_push(list) = *leak;
    }
    array_clear(&garbage);
}

/* Unless a step ended it, the run's last row was cut short, or ends in the program's tearing down. */
static bool choose_rows(struct growth *growth, const struct scope *scope) {
    const struct iteration *rows = scope->survey->iterations.items;
    size_t first = 0, end = scope->survey->iterations.count;
    bool is_stepped = end && trace_process_rule(scope->process->trace) != ITERATE_BY_CALLS &&
                      rows[end - 1].last_number <= survey_of(scope->process)->completed_iterations;
    if (end && !is_stepped && scope->survey->end.position + 1 >= scope->process->trace->end_position) end--;
    while (first < end && !rows[first].number) first++;
    if (first < end) growth->iterations = rows[end - 1].last_number - rows[first].number + 1;
    if (end - first < GROWTH_FEWEST_ITERATIONS) return false;
    growth->first_row = first + (end - first >= ROWS_TO_SKIP_WARM_UP);
    growth->last_row = end - 1;
    return true;
}

static bool level_moves(const struct growth *growth, const struct scope *scope) {
    const struct iteration_levels *levels = scope->levels->iterations.items;
    for (size_t i = growth->first_row; i < growth->last_row; i++)
        if (levels[i].end_allocated != levels[i + 1].end_allocated) return true;
    return false;
}

static int fastest_first(const void *first, const void *second) {
    const struct leak *a = first, *b = second;
    return a->rate != b->rate ? COMPARE(b->rate, a->rate) : COMPARE(a->stack, b->stack);
}

void growth_find(struct growth *growth, const struct scope *scope) {
    *growth = (struct growth){.cause_inferred = catalog_fact(scope->process->catalog, FACT_ORIGIN)};
    if (!(growth->judged = choose_rows(growth, scope))) return;
    growth->graphs_pile_up = graphs_pile_up(scope, growth->first_row, growth->last_row);
    if (!level_moves(growth, scope)) return;
    compare_rows(growth, scope, growth->first_row, growth->last_row, false);
    if (!growth->leaks.count) compare_climb(growth, scope);
    if (!growth->cause_inferred) add_garbage(growth, scope);
    array_sort(&growth->leaks, fastest_first);
    array_sort(&growth->harmless, fastest_first);
}

void growth_clear(struct growth *growth) {
    array_clear(&growth->leaks);
    array_clear(&growth->harmless);
}

const char *leak_cause_name(enum leak_cause cause) {
    static const char *const names[] = {"graph", "tensor", "growing_buffer", "garbage_collector"};
    return names[cause];
}

struct leak growth_of_cause(const struct growth *growth, enum leak_cause cause, size_t *lines) {
    struct leak sum = {cause};
    *lines = 0;
    array_each (leak, &growth->leaks) {
        if (leak->cause != cause) continue;
        if (!(*lines)++) {
            sum = *leak;
            continue;
        }
        sum.rate += leak->rate;
        sum.held += leak->held;
    }
    return sum;
}

int64_t growth_iterations_left(const struct growth *growth, const struct scope *scope) {
    uint64_t rate = 0, buffers = 0, buffer_rate = 0, room = room_for_tensors(scope->process, scope->device);
    array_each (leak, &growth->leaks) {
        if (!leak->released) rate += leak->rate;
        if (leak->cause != LEAK_GROWING_BUFFER) continue;
        buffers = MAXIMUM(buffers, leak->held);
        buffer_rate = MAXIMUM(buffer_rate, leak->rate);
    }
    if (!rate || !room) return -1;
    const struct iteration_levels *last = &scope->levels->iterations.items[growth->last_row];
    uint64_t left = (room - MINIMUM(room, last->peak_allocated)) / rate;
    /* While a buffer is copied into its successor, both are live. */
    uint64_t while_copying = (room - MINIMUM(room, last->end_allocated + buffers)) / (rate + buffer_rate);
    return (int64_t)MINIMUM(MINIMUM(left, while_copying), INT64_MAX);
}
