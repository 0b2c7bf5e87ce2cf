#include "analyze/measure/comparison.h"

#include "analyze/replay/stacks.h"

enum { NOTABLE_PERCENT = 5, EXPLAINED_PERCENT = 80, MOST_PARTS = 3 };

struct comparer {
    struct comparison *comparison;
    struct map places[ASPECT_COUNT];
    const struct tree *tree; /* the second side's */
    unsigned depth;          /* in that */
    struct ownership *owned[2];
    struct map nodes; /* the first side's by name, plus 1: processes number their modules apart */
};

static uint64_t text_key(const char *text) { return map_hash(text, strlen(text)); }

static char *name_of(const struct process *process, const struct group *group, enum aspect aspect) {
    if (aspect == ASPECT_LINE) return stack_frame_text(process, group->frame);
    return memory_string(aspect == ASPECT_CATEGORY ? category_name((enum category)group->key)
                                                   : process->tree.nodes.items[group->key].name);
}

static struct change *change_for(struct comparer *comparer, const struct process *process, const struct group *group,
                                 enum aspect aspect) {
    struct changes *changes = &comparer->comparison->aspects[aspect];
    bool preexisting = aspect == ASPECT_LINE && !group->frame && group->holding->block.marks & BLOCK_PREEXISTING;
    char *name = name_of(process, group, aspect);
    uint64_t key = text_key(name) + preexisting, place = map_get(&comparer->places[aspect], key);
    if (place) {
        free(name);
        return &changes->items[place - 1];
    }
    *array_push(changes) = (struct change){name, .preexisting = preexisting};
    map_put(&comparer->places[aspect], key, changes->count);
    return array_last(changes);
}

static void add_side(struct comparer *comparer, const struct scope *scope, unsigned depth, int side) {
    static const enum grouping groupings[] = {GROUP_BY_CATEGORY, GROUP_BY_MODULE, GROUP_BY_LINE};
    const struct process *process = scope->process;
    struct replay *replay = replay_open_after(process, scope->levels->peak.position);
    struct groups groups = {.depth = process->tree.nodes.items[scope->root].depth + depth - 1};
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        groups_gather(&groups, process, replay_moment(replay), scope->device, scope->root, groupings[aspect]);
        array_each (group, &groups) {
            struct change *change = change_for(comparer, process, group, aspect);
            change->bytes[side] += group->bytes;
            change->process = process;
            change->frame = group->frame;
        }
    }
    comparer->depth = groups.depth;
    comparer->owned[side] = ownership_gather(process, replay_moment(replay), scope->device);
    array_clear(&groups);
    replay_close(replay);
}

static uint64_t moved_key(const struct change *change) {
    struct source_line line = stack_frame_line(change->process, change->frame);
    return map_mix(text_key(path_base_name(line.file))) + text_key(line.function);
}

/* A copy of the code in another folder keeps its lines' numbers, and an edit shifts lines that still hold the same. */
static void pair_moved_lines(struct changes *lines, bool by_number) {
    struct map gone = {0};
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < lines->count; i++) {
            struct change *line = &lines->items[i];
            if (!line->frame || !line->bytes[side] || line->bytes[!side]) continue;
            uint64_t detail = by_number ? stack_frame_line(line->process, line->frame).line : line->bytes[side];
            uint64_t key = map_mix(moved_key(line)) + detail, place = side ? map_remove(&gone, key) : 0;
            if (!side) map_put(&gone, key, i + 1);
            if (!place) continue;
            line->bytes[0] = lines->items[place - 1].bytes[0];
            lines->items[place - 1].bytes[0] = 0;
        }
    }
    map_clear(&gone);
}

static struct change change_in(const struct comparer *comparer, uint32_t node) {
    uint64_t place = map_get(&comparer->nodes, text_key(comparer->tree->nodes.items[node].name));
    struct ownership was = place ? comparer->owned[0][place - 1] : (struct ownership){0}, is = comparer->owned[1][node];
    uint64_t rises[CATEGORY_COUNT];
    for (size_t i = 0; i < CATEGORY_COUNT; i++)
        rises[i] = is.categories[i] - MINIMUM(is.categories[i], was.categories[i]);
    return (struct change){.bytes = {was.bytes, is.bytes}, .node = node, .category = category_largest(rises)};
}

/* Lists the module, or else its children where they explain it: a few of them, or any number down to the depth. */
static void find_culprits(struct comparer *comparer, uint32_t node) {
    const struct node *nodes = comparer->tree->nodes.items;
    struct change whole = change_in(comparer, node);
    double explained = 0;
    size_t parts = 0;
    if (change_amount(&whole) < comparer->comparison->notable) return;
    for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end) {
        struct change part = change_in(comparer, child);
        if (change_amount(&part) < comparer->comparison->notable) continue;
        explained += (double)change_amount(&part);
        parts++;
    }
    if (explained * 100 < (double)change_amount(&whole) * EXPLAINED_PERCENT ||
        (parts > MOST_PARTS && nodes[node].depth >= comparer->depth)) {
        whole.name = memory_string(nodes[node].name);
        *array_push(&comparer->comparison->culprits) = whole;
        return;
    }
    for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end) find_culprits(comparer, child);
}

static void explain_rise(struct comparer *comparer, const struct scope *before, const struct scope *after) {
    const struct tree *tree = comparer->tree, *other = &before->process->tree;
    uint64_t rise = after->levels->peak_allocated - before->levels->peak_allocated;
    comparer->comparison->notable = (int64_t)MAXIMUM(rise / 100 * NOTABLE_PERCENT, 1);
    for (size_t node = 0; node < other->nodes.count; node++)
        map_put(&comparer->nodes, text_key(other->nodes.items[node].name), node + 1);
    uint32_t end = after->root ? after->root + 1 : (uint32_t)tree->nodes.count;
    for (uint32_t node = after->root; node < end; node = tree->nodes.items[node].end) find_culprits(comparer, node);
    map_clear(&comparer->nodes);
}

static uint64_t magnitude(const struct change *change) {
    return MAXIMUM(change->bytes[0], change->bytes[1]) - MINIMUM(change->bytes[0], change->bytes[1]);
}

static int largest_first(const void *first, const void *second) {
    const struct change *a = first, *b = second;
    if (magnitude(a) != magnitude(b)) return COMPARE(magnitude(b), magnitude(a));
    return a->node != b->node ? COMPARE(a->node, b->node) : strverscmp(a->name, b->name);
}

void comparison_make(struct comparison *comparison, const struct scope *before, const struct scope *after,
                     unsigned depth) {
    struct comparer comparer = {comparison, .tree = &after->process->tree};
    *comparison = (struct comparison){0};
    add_side(&comparer, before, depth, 0);
    add_side(&comparer, after, depth, 1);
    if (before->process != after->process) {
        pair_moved_lines(&comparison->aspects[ASPECT_LINE], true);
        pair_moved_lines(&comparison->aspects[ASPECT_LINE], false);
    }
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        struct changes *changes = &comparison->aspects[aspect];
        array_sort(changes, largest_first);
        while (changes->count && !magnitude(array_last(changes))) free(changes->items[--changes->count].name);
        map_clear(&comparer.places[aspect]);
    }
    if (after->levels->peak_allocated > before->levels->peak_allocated) explain_rise(&comparer, before, after);
    array_sort(&comparison->culprits, largest_first);
    free(comparer.owned[0]);
    free(comparer.owned[1]);
}

static void changes_clear(struct changes *changes) {
    array_each (change, changes) free(change->name);
    array_clear(changes);
}

void comparison_clear(struct comparison *comparison) {
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) changes_clear(&comparison->aspects[aspect]);
    changes_clear(&comparison->culprits);
}

const struct change *changes_top_rise(const struct changes *changes) {
    array_each (change, changes) {
        if (change_amount(change) > 0) return change;
    }
    return NULL;
}

static bool is_main(const struct scope *scope) { return scope->device == process_main_device(scope->process); }

const struct scope *comparison_partner(const struct scope *scope, const struct scope *others, size_t count) {
    const struct scope *best = NULL;
    bool has_ranks = false;
    for (size_t i = 0; i < count; i++) has_ranks |= others[i].process->rank != others[0].process->rank;
    for (size_t i = 0; i < count; i++) {
        const struct scope *other = &others[i];
        if (has_ranks && other->process->rank != scope->process->rank) continue;
        bool fits = is_main(scope) ? is_main(other) || other->device == scope->device
                                   : other->device == scope->device && !is_main(other);
        bool same_process = best && best->process == other->process;
        if (fits && (!best || (same_process ? other->device == scope->device && device_is_accelerator(scope->device)
                                            : other->process->attempt > best->process->attempt)))
            best = other;
    }
    return best;
}
