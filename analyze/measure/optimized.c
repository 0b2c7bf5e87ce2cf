#include "analyze/measure/optimized.h"

#include "analyze/replay/replay.h"
#include "formats/event/shape.h"

enum { WATCHED_EVENTS = 1 << 16 };
enum { SAVED_IN_VAIN = 1, SAVED_FOR_USE };

struct finder {
    struct optimized *optimized;
    const struct scope *scope;
    struct map addresses; /* of all that any optimizer ever held */
    struct map left_out;  /* the parameters that none did, by module and label */
    struct map matrices;  /* the modules that have one of two dimensions among those */
    bool has_unplaced;
    uint64_t largest;
};

static uint64_t key_of(uint32_t node, uint64_t detail) {
    uint64_t parts[] = {node, detail};
    return map_hash(parts, sizeof parts);
}

static bool add_address(const struct record *record, void *context) {
    struct finder *finder = context;
    unsigned device = (unsigned)record_integer(record, "device", 0);
    finder->has_unplaced |= !record_find(record, "address");
    map_put(&finder->addresses, tracker_key(device, (uint64_t)record_integer(record, "address", 0)), 1);
    return true;
}

static bool is_matrix(const struct process *process, const struct share *share) {
    return shape_parse(catalog_string(process->catalog, share->label)).rank == 2;
}

/* Returns whether the optimizers hold the models' own weights: a master copy belongs to no module. */
static bool sort_parameters(struct finder *finder, const struct moment *moment) {
    const struct tree *tree = &finder->scope->process->tree;
    struct optimized *optimized = finder->optimized;
    uint64_t own = 0, loose = 0, left_out = 0;
    moment_each_holding (holding, moment) {
        bool is_held = map_get(&finder->addresses, tracker_key(holding->block.device, holding->block.address));
        for (const struct share *share = holding->shares; share < holding->shares + holding->share_count; share++) {
            if (is_held && (!share->node || share->category != CATEGORY_PARAMETER)) loose += share->bytes;
            if (!share->node || share->category != CATEGORY_PARAMETER) continue;
            *(is_held ? &own : &left_out) += share->bytes;
            if (!is_held) {
                map_put(&finder->left_out, key_of(share->node, share->label), 1);
                if (is_matrix(finder->scope->process, share)) map_put(&finder->matrices, share->node, 1);
                continue;
            }
            map_put(&optimized->trained_owners, share->node, 1);
            for (uint32_t node = share->node; node; node = tree->nodes.items[node].parent)
                map_put(&optimized->trained_nodes, node, 1);
        }
    }
    return own ? loose < MAXIMUM(own, left_out) / 2 : loose && loose < left_out / 100;
}

static void note_gradient(struct finder *finder, const struct holding *holding) {
    const struct tree *tree = &finder->scope->process->tree;
    const struct block *block = &holding->block;
    const struct share *share = holding_main_share(holding);
    struct optimized *optimized = finder->optimized;
    if (block->device != finder->scope->device || share->category != CATEGORY_GRADIENT) return;
    uint64_t name = key_of(share->node, share->label), state = map_get(&finder->left_out, name);
    map_put(state ? &optimized->unused : &optimized->used, key_of(share->node, block_asked_for(block)), 1);
    if (state != 1 || holding->share_count > 1) return;
    map_put(&finder->left_out, name, 2); /* each parameter counts once */
    if (!optimized->unused_count++) optimized->common_node = share->node;
    optimized->common_node = tree_common(tree, optimized->common_node, share->node);
    optimized->unused_bytes += block->size;
    if (block->size > finder->largest) optimized->largest_node = share->node;
    finder->largest = MAXIMUM(finder->largest, block->size);
}

static uint64_t site_of(uint32_t stack, uint32_t node, uint64_t size) { return key_of(node, map_mix(size) + stack); }

/* A product with a matrix saves its input only for the matrix's gradient. Saves are recorded in the first iterations.
 */
static void find_savers(struct finder *finder, struct replay *replay) {
    struct optimized *optimized = finder->optimized;
    const struct survey *survey = survey_of(finder->scope->process);
    uint64_t first = survey->iterations.items[survey->iterations.count > 1].range.first;
    const struct moment *now = replay_seek(replay, first);
    for (const struct step *step; (step = replay_next_until(replay, first + WATCHED_EVENTS));) {
        if (step->event->kind != EVENT_SAVE || !step->holding) continue;
        const struct block *block = &step->holding->block;
        uint32_t saver = now->instant.node, owner = holding_main_share(step->holding)->node;
        bool in_vain =
            saver != owner && map_get(&finder->matrices, saver) && !map_get(&optimized->trained_nodes, saver);
        uint64_t site = site_of(block->stack, owner, block_asked_for(block));
        map_put(&optimized->savers, site,
                MAXIMUM(map_get(&optimized->savers, site), in_vain ? SAVED_IN_VAIN : SAVED_FOR_USE));
    }
}

void optimized_find(struct optimized *optimized, const struct scope *scope, uint64_t position) {
    struct finder finder = {optimized, scope};
    struct replay *replay = replay_create(scope->process);
    *optimized = (struct optimized){0};
    trace_process_records(scope->process->trace, "optimized", add_address, &finder);
    const struct moment *moment =
        finder.addresses.count && !finder.has_unplaced ? replay_seek_after(replay, position) : NULL;
    if (moment && sort_parameters(&finder, moment)) {
        optimized->is_known = true;
        moment_each_holding (holding, moment) note_gradient(&finder, holding);
        for (const struct step *step;
             finder.left_out.count && (step = replay_next_until(replay, position + WATCHED_EVENTS));)
            if (step->sign > 0) note_gradient(&finder, step->holding);
        if (optimized->unused_count) find_savers(&finder, replay);
    } else {
        optimized_clear(optimized);
    }
    replay_close(replay);
    map_clear(&finder.addresses);
    map_clear(&finder.left_out);
    map_clear(&finder.matrices);
}

void optimized_clear(struct optimized *optimized) {
    map_clear(&optimized->trained_owners);
    map_clear(&optimized->trained_nodes);
    map_clear(&optimized->unused);
    map_clear(&optimized->used);
    map_clear(&optimized->savers);
}

bool optimized_leaves_out(const struct optimized *optimized, uint32_t node, uint64_t size) {
    return map_get(&optimized->unused, key_of(node, size)) && !map_get(&optimized->used, key_of(node, size));
}

bool optimized_saves_in_vain(const struct optimized *optimized, uint32_t stack, uint32_t node, uint64_t size) {
    return map_get(&optimized->savers, site_of(stack, node, size)) == SAVED_IN_VAIN;
}
