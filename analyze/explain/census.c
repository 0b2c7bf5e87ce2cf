#include "analyze/explain/census.h"

#include "analyze/explain/sites.h"
#include "analyze/explain/walker.h"

enum {
    LONG_EVENTS = 1 << 21, /* past this, each count costs a seek */
    COUNTS_WHEN_LONG = 10,
    INPUT_EVENTS = 1 << 15, /* of an iteration's start, searched for the model's inputs */
};

struct counter {
    struct census *census;
    const struct scope *scope;
    struct sites sites;
    struct map places; /* from a site's key to its index, plus 1 */
};

static bool is_counted(const struct holding *holding, const struct levels *levels) {
    enum category category = holding_main_share(holding)->category;
    if (category == CATEGORY_OPTIMIZER || category == CATEGORY_WORKSPACE) return false;
    /* Gradients appear as layers are unfrozen or first used, but a healthy model has only one set. */
    if (category == CATEGORY_GRADIENT) return levels->categories[category] > levels->categories[CATEGORY_PARAMETER];
    return holding->block.phase != PHASE_OPTIMIZER && !(holding->block.marks & BLOCK_PREEXISTING);
}

static void describe(struct census_site *site, const struct tree *tree, const struct holding *holding, bool old) {
    const struct block *block = &holding->block;
    const struct share *share = holding_main_share(holding);
    if (site->described_old && !old) return; /* blocks come in order of birth */
    site->described_old = old;
    if (!site->largest) site->node = share->node;
    while (!tree_contains(tree, site->node, share->node)) site->node = tree->nodes.items[site->node].parent;
    if (block->size >= site->largest) site->stack = block->stack;
    site->largest = MAXIMUM(site->largest, block->size);
    if (block->marks & BLOCK_GRAD_ENABLED) site->with_graph += block->size;
    if (share->category == CATEGORY_INPUT) site->inputs += block->size;
}

static struct census_site *site_of(struct counter *counter, uint32_t stack) {
    uint64_t key = sites_key(&counter->sites, stack), place = map_get(&counter->places, key);
    if (!place) {
        array_push(&counter->census->sites)->key = key;
        map_put(&counter->places, key, place = counter->census->sites.count);
    }
    return &counter->census->sites.items[place - 1];
}

static void count_blocks(struct counter *counter, const struct moment *moment, uint64_t iteration_start, bool is_last) {
    const struct scope *scope = counter->scope;
    moment_each_holding (holding, moment) {
        const struct block *block = &holding->block;
        if (block->device != scope->device || !is_counted(holding, &moment->devices[scope->device]) ||
            !tree_contains(&scope->process->tree, scope->root, holding_main_share(holding)->node))
            continue;
        struct census_site *site = site_of(counter, block->stack);
        struct census_amount *amount = &site->amounts[counter->census->count];
        bool old = block->birth < iteration_start;
        amount->bytes += block->size;
        amount->blocks++;
        amount->requested += block->requested ? block->requested : block->size;
        amount->old_bytes += old ? block->size : 0;
        amount->old_blocks += old;
        if (is_last) describe(site, &scope->process->tree, holding, old);
    }
}

static uint64_t largest_input(struct walker *walker, struct range range) {
    uint64_t largest = 0;
    walker_before(walker, range.first);
    for (const struct step *step; (step = walker_next(walker, MINIMUM(range.last, range.first + INPUT_EVENTS)));)
        if (step->event->kind == EVENT_CALL_INPUT) largest = MAXIMUM(largest, step->event->size);
    return largest;
}

void census_take(struct census *census, const struct scope *scope, size_t first, size_t last) {
    const struct iteration *rows = scope->survey->iterations.items;
    bool is_long = rows[last].range.last - rows[first].range.first > LONG_EVENTS;
    size_t most = is_long ? COUNTS_WHEN_LONG : CENSUS_MOST_COUNTS;
    size_t counts = MINIMUM(last - first + 1, most);
    struct counter counter = {census, scope, {scope->process}};
    struct walker walker = {scope->process};
    census_clear(census);
    for (; census->count < counts; census->count++) {
        const struct iteration *row = &rows[first + (last - first) * census->count / MAXIMUM(counts - 1, 1)];
        census->counts[census->count] =
            (struct census_count){row->last_number, row->range.last, largest_input(&walker, row->range)};
        count_blocks(&counter, walker_after(&walker, row->range.last), row->range.first, census->count + 1 == counts);
    }
    size_t kept = 0;
    array_each (site, &census->sites) {
        if (site->amounts[counts - 1].blocks) census->sites.items[kept++] = *site;
    }
    census->sites.count = kept;
    walker_clear(&walker);
    map_clear(&counter.sites.keys);
    map_clear(&counter.places);
}

void census_clear(struct census *census) {
    array_clear(&census->sites);
    census->count = 0;
}
