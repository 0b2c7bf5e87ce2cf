/* Judges what one loop holds, line by line. */
#include "analyze/measure/leaks/held_by_line.h"
#include "analyze/measure/leaks/leak.h"
#include "analyze/replay/stacks.h"
#include "formats/event/facts.h"

enum {
    FEWEST_RISES = 3,
    SCALAR_RATE = 64, /* a buffer that gains no more than this is a log of numbers */
    SAVED_BLOCKS = 4, /* a turn: more than a program would keep by hand */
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

static double slope(const struct held_by_line *by_line, const uint64_t *series, size_t first, size_t last) {
    double turns = (double)by_line->counts[last].turn.number - (double)by_line->counts[first].turn.number;
    return turns > 0 ? ((double)series[last] - (double)series[first]) / turns : 0;
}

/* A queue that has filled up stops rising, and a cache rises ever more slowly. */
static bool keeps_rising(const struct held_by_line *by_line, const uint64_t *series, struct rises rises,
                         size_t fewest) {
    size_t last = by_line->count - 1, middle = (rises.first + rises.last) / 2;
    if (rises.count < fewest || last - rises.last >= rises.longest_gap) return false;
    if (series[last] < rises.highest - rises.highest / 10) return false;
    return rises.count < 2 * FEWEST_RISES ||
           3 * slope(by_line, series, middle, rises.last) >= slope(by_line, series, rises.first, middle);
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
static bool follows_input(const struct held_by_line *by_line, const uint64_t *bytes, struct rises rises) {
    uint64_t first = by_line->counts[0].input, most = first, least = first, work = by_line->counts[1].work;
    bool work_is_steady = work; /* then a block that a dump takes for the input is none */
    for (size_t i = 1; i < by_line->count; i++) {
        most = MAXIMUM(most, by_line->counts[i].input);
        least = MINIMUM(least, by_line->counts[i].input);
        work_is_steady &= by_line->counts[i].work == work;
    }
    if (most == least || work_is_steady) return false;
    if (4 * rises.count < 3 * (by_line->count - 1)) return true;
    double longer = first ? (double)by_line->counts[by_line->count - 1].input / (double)first : 1;
    return (double)rises.highest <= 1.1 * longer * longer * (double)bytes[0];
}

static bool ever_halves(const uint64_t *series, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (series[i] < series[i - 1] / 2) return true;
    return false;
}

/* Blocks of one or two turns are what a variable holds until it is bound again, however many they are. */
static bool spans_turns(const struct held_site *site) {
    size_t spanned = 0;
    for (size_t i = 0; i < HELD_MOST_COUNTS; i++) spanned += site->generations[i] > 0;
    return spanned >= LOOP_FEWEST_TURNS;
}

/* Whether the blocks that it had when it was half as high have gone since, as when each request gathers more than the
 * one before. */
static bool turns_over(const struct held_site *site, struct rises rises) {
    uint64_t survivors = site->generations[0];
    size_t half = 0;
    while (2 * site->amounts[half].old_blocks < rises.highest) survivors += site->generations[++half];
    return 2 * survivors < site->amounts[half].old_blocks;
}

/* It takes seeing the old block go and a larger one come. A larger model in each trial is no buffer. */
static bool is_replaced(const struct held_by_line *by_line, const struct held_site *site, struct rises rises) {
    const struct held_amount *last = &site->amounts[rises.last];
    return !site->has_weights && !site->only_marks && !spans_turns(site) && last->young_bytes > last[-1].bytes / 2 &&
           last->young_bytes > last->bytes - last[-1].bytes &&
           site->amounts[by_line->count - 1].blocks <= last[-1].blocks;
}

static struct leak leak_of(const struct held_by_line *by_line, const struct held_site *site, enum leak_cause cause,
                           const uint64_t *bytes, struct rises rises) {
    const struct loop_turn *last = &by_line->counts[by_line->count - 1].turn;
    double rate = slope(by_line, bytes, rises.first, rises.last);
    /* The last turn's own block may be there only because it is new. */
    uint64_t recent = MINIMUM(last->number, LOOP_RECENT_TURNS) - 1;
    return (struct leak){cause,
                         site->key,
                         site->stack,
                         site->node,
                         .rate = rate > 0 ? (uint64_t)(rate + 0.5) : 0,
                         .held = site->amounts[by_line->count - 1].bytes,
                         .position = last->last,
                         .last_turn = last->number,
                         .last_peak = by_line->last_peak,
                         .first_iteration = by_line->counts[rises.first - 1].turn.iteration,
                         .regularity = __builtin_popcount(site->recent_turns >> 1) / (double)MAXIMUM(recent, 1)};
}

/* A leak's `rate` is 0 where the site has none. `blocks` gets how many it adds a turn. */
static struct leak judge_site(const struct held_by_line *by_line, const struct held_site *site, const struct loop *loop,
                              double *blocks) {
    uint64_t bytes[HELD_MOST_COUNTS] = {0}, old_bytes[HELD_MOST_COUNTS] = {0}, old_blocks[HELD_MOST_COUNTS] = {0};
    for (size_t i = 0; i < by_line->count; i++) {
        bytes[i] = site->amounts[i].requested;
        old_bytes[i] = site->amounts[i].old_bytes;
        old_blocks[i] = site->amounts[i].old_blocks;
    }
    struct rises rises = rises_of(old_blocks, by_line->count);
    *blocks = slope(by_line, old_blocks, rises.first, rises.last);
    /* What a trial keeps after its first step is old only two counts later. */
    size_t fewest = MINIMUM(FEWEST_RISES, by_line->count - 1 - (loop->kind == LOOP_TRIAL));
    if (keeps_rising(by_line, old_blocks, rises, fewest) && spans_turns(site)) {
        struct leak leak = leak_of(by_line, site, LEAK_TENSOR, old_bytes, rises);
        leak.released = ever_halves(old_bytes, by_line->count) || turns_over(site, rises);
        return leak;
    }
    if (rises.count >= FEWEST_RISES || loop->kind == LOOP_TRIAL) return (struct leak){0};
    rises = rises_of(bytes, by_line->count);
    if (!keeps_rising(by_line, bytes, rises, fewest) || !rises_by_design(bytes, by_line->count, rises) ||
        !is_replaced(by_line, site, rises) || follows_input(by_line, bytes, rises))
        return (struct leak){0};
    struct leak leak = leak_of(by_line, site, LEAK_GROWING_BUFFER, bytes, rises);
    leak.regularity = (double)rises.count / (double)(by_line->count - 1);
    return leak;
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

bool graphs_pile_up(const struct scope *scope, const struct loop *loop, size_t first, size_t last) {
    const struct loop_turn *turns = loop->turns.items;
    struct graph_records records = {{turns[first].last, turns[last].last}};
    trace_process_records(scope->process->trace, "graph", count_graph_record, &records);
    return records.within >= MINIMUM(FEWEST_RISES, last - first) &&
           records.last_position >= turns[last - (last - first) / 4].first;
}

/* A dump does not show graphs. What gives one away is that the things that autograd saves are kept together: the
 * layers' results, the batch that they came from, and the number that they led to. */
static bool looks_like_graph(const struct held_by_line *by_line, const struct leaks *found, double saved_blocks) {
    bool intermediate = false, batch = false, scalar = false;
    for (size_t i = 0; i < found->count; i++) {
        if (!found->items[i].rate || found->items[i].cause != LEAK_TENSOR) continue;
        intermediate |= by_line->sites.items[i].has_intermediate;
        batch |= by_line->sites.items[i].has_batch;
        scalar |= by_line->sites.items[i].has_scalar;
    }
    return saved_blocks >= SAVED_BLOCKS ? batch || scalar : intermediate && batch && scalar;
}

static bool is_beside(const struct process *process, uint32_t stack, uint32_t other) {
    const struct frame *a = catalog_frame(process->catalog, stack_user_frame(process, stack));
    const struct frame *b = catalog_frame(process->catalog, stack_user_frame(process, other));
    return a->file == b->file && a->line <= b->line + 1 && b->line <= a->line + 1;
}

/* A graph also holds what its operations were given: the batch, and the targets that were made beside it. */
static void blame_graph(struct leaks *leaks, const struct held_by_line *by_line, const struct process *process,
                        bool inferred) {
    uint32_t input = 0;
    uint64_t rate = 0;
    for (size_t i = 0; i < leaks->count; i++) {
        const struct held_site *site = &by_line->sites.items[i];
        struct leak *leak = &leaks->items[i];
        if (!leak->rate ||
            !(site->with_graph || site->inputs || (inferred && (site->has_intermediate || site->has_batch))))
            continue;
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

void piles_find(struct leaks *leaks, const struct scope *scope, const struct loop *loop, size_t first, size_t last) {
    struct held_by_line by_line = {0};
    struct leaks found = {0}; /* one for each of the sites */
    double saved_blocks = 0;
    held_by_line_take(&by_line, scope, loop, first, last);
    array_each (site, &by_line.sites) {
        double blocks;
        struct leak leak = judge_site(&by_line, site, loop, &blocks);
        leak.loop = loop;
        if (loop->kind == LOOP_TRIAL) leak.last_turn = MINIMUM(leak.last_turn, loop->count);
        leak.scalars =
            leak.cause == LEAK_TENSOR ? held_by_line_is_scalar(scope, site->largest) : leak.rate <= SCALAR_RATE;
        *array_push(&found) = leak;
        if (leak.rate && leak.cause == LEAK_TENSOR && site->with_graph) saved_blocks += blocks;
    }
    bool inferred = catalog_fact(scope->process->catalog, FACT_ORIGIN);
    if (inferred ? looks_like_graph(&by_line, &found, saved_blocks) : graphs_pile_up(scope, loop, first, last))
        blame_graph(&found, &by_line, scope->process, inferred);
    array_each (leak, &found) {
        if (leak->rate) *array_push(leaks) = *leak;
    }
    array_clear(&found);
    held_by_line_clear(&by_line);
}
