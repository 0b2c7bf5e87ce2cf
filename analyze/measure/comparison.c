#include "analyze/measure/comparison.h"

#include "analyze/replay/stacks.h"
#include "analyze/report/wording.h"
#include "formats/event/facts.h"

static struct change *change_for(struct changes *changes, struct map *places, const char *name) {
    uint64_t key = map_hash(name, strlen(name)), place = map_get(places, key);
    if (!place) {
        array_push(changes)->name = memory_string(name);
        map_put(places, key, place = changes->count);
    }
    return &changes->items[place - 1];
}

static void add_side(struct comparison *comparison, struct map *places, const struct scope *scope, unsigned depth,
                     int side) {
    static const enum grouping groupings[] = {GROUP_BY_CATEGORY, GROUP_BY_MODULE, GROUP_BY_LINE};
    const struct process *process = scope->process;
    struct replay *replay = replay_open_after(process, scope->levels->peak.position);
    struct groups groups = {.depth = process->tree.nodes.items[scope->root].depth + depth - 1};
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        groups_gather(&groups, process, replay_moment(replay), scope->device, scope->root, groupings[aspect]);
        array_each (group, &groups) {
            struct phrase line = phrase_group_line(process, group);
            const char *name = aspect == ASPECT_CATEGORY ? category_name((enum category)group->key)
                               : aspect == ASPECT_MODULE ? process->tree.nodes.items[group->key].name
                                                         : line.text;
            struct change *change = change_for(&comparison->aspects[aspect], &places[aspect], name);
            change->bytes[side] += group->bytes;
            change->process = process;
            change->frame = group->frame;
        }
    }
    array_clear(&groups);
    replay_close(replay);
}

static uint64_t moved_key(const struct change *change) {
    struct source_line line = stack_frame_line(change->process, change->frame);
    const char *file = wording_base_name(line.file);
    return map_mix(map_hash(file, strlen(file))) + map_hash(line.function, strlen(line.function));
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

static uint64_t magnitude(const struct change *change) {
    return MAXIMUM(change->bytes[0], change->bytes[1]) - MINIMUM(change->bytes[0], change->bytes[1]);
}

static int largest_first(const void *first, const void *second) {
    const struct change *a = first, *b = second;
    return magnitude(a) != magnitude(b) ? COMPARE(magnitude(b), magnitude(a)) : strverscmp(a->name, b->name);
}

void comparison_make(struct comparison *comparison, const struct scope *before, const struct scope *after,
                     unsigned depth) {
    struct map places[ASPECT_COUNT] = {0};
    *comparison = (struct comparison){0};
    add_side(comparison, places, before, depth, 0);
    add_side(comparison, places, after, depth, 1);
    if (before->process != after->process) {
        pair_moved_lines(&comparison->aspects[ASPECT_LINE], true);
        pair_moved_lines(&comparison->aspects[ASPECT_LINE], false);
    }
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        struct changes *changes = &comparison->aspects[aspect];
        array_sort(changes, largest_first);
        while (changes->count && !magnitude(array_last(changes))) free(changes->items[--changes->count].name);
        map_clear(&places[aspect]);
    }
}

void comparison_clear(struct comparison *comparison) {
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        array_each (change, &comparison->aspects[aspect]) free(change->name);
        array_clear(&comparison->aspects[aspect]);
    }
}

static bool is_main(const struct scope *scope) { return scope->device == process_main_device(scope->process); }

const struct scope *comparison_partner(const struct scope *scope, const struct scopes *others) {
    const struct scope *best = NULL;
    bool has_ranks = false;
    array_each (other, others) has_ranks |= other->process->rank != others->items[0].process->rank;
    array_each (other, others) {
        if (has_ranks && other->process->rank != scope->process->rank) continue;
        bool fits = is_main(scope) ? is_main(other) || other->device == scope->device
                                   : other->device == scope->device && !is_main(other);
        bool same_process = best && best->process == other->process;
        if (fits && (!best || (same_process ? other->device == scope->device && scope->device != DEVICE_CPU
                                            : other->process->attempt > best->process->attempt)))
            best = other;
    }
    return best;
}

static const char *basis_of(const struct scope *scope) {
    const char *basis = catalog_fact(scope->process->catalog, FACT_SIZE_BASIS);
    return scope->device == DEVICE_CPU || (basis && !strcmp(basis, "requested")) ? "requested bytes"
                                                                                 : "the allocator's blocks";
}

void comparison_warn(const struct scope *before, const struct scope *after, struct document *document) {
    if (strcmp(basis_of(before), basis_of(after)) != 0)
        document_say(document, NULL, SENTENCE_WARNING,
                     "The two count sizes differently: %s in %s, and %s in %s. A block can be up to 1 MiB larger than "
                     "its request, so small differences mean nothing.",
                     before->process->path, basis_of(before), after->process->path, basis_of(after));
    else if (!catalog_fact(before->process->catalog, FACT_ORIGIN) !=
             !catalog_fact(after->process->catalog, FACT_ORIGIN))
        document_say(
            document, NULL, SENTENCE_WARNING,
            "One side's categories and modules are inferred and the other's recorded, so they may not pair up.");
}
