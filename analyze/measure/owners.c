#include "analyze/measure/owners.h"

#include "formats/base/text.h"

enum { OPEN_ABOVE_PERCENT = 60, TELLING_CHILD_PERCENT = 25 };

/* The nodes whose names are the same but for the numbers. */
struct family {
    struct owner owner;
    size_t parent; /* 1 + an index, or 0 */
    bool open;
};

struct families {
    struct family *items;
    size_t count, capacity;
};

static void add_ownership(struct ownership *sum, const struct ownership *part, int sign) {
    sum->bytes += (uint64_t)sign * part->bytes;
    for (size_t i = 0; i < CATEGORY_COUNT; i++) sum->categories[i] += (uint64_t)sign * part->categories[i];
}

static void gather_families(struct families *families, const struct tree *tree, const struct ownership *owned,
                            uint32_t root) {
    struct map places = {0};
    size_t *place_of = memory_zeroed(tree->nodes.count, sizeof *place_of);
    for (uint32_t index = root; index < tree->nodes.count && tree_contains(tree, root, index); index++) {
        const struct node *node = &tree->nodes.items[index];
        size_t parent = index != root && node->parent ? place_of[node->parent] : 0;
        bool layer = parent && tree_is_listed(node);
        const char *part = layer ? node->class_name : node->label;
        uint64_t key = map_mix(map_hash(part, strlen(part)) + layer) + parent;
        if (!(place_of[index] = map_get(&places, key))) {
            char *name = parent
                             ? text_format("%s.%s", families->items[parent - 1].owner.name, layer ? "*" : node->label)
                             : memory_string(node->name);
            *array_push(families) = (struct family){{name, .node = index}, parent};
            map_put(&places, key, place_of[index] = families->count);
        }
        struct owner *owner = &families->items[place_of[index] - 1].owner;
        owner->count++;
        add_ownership(&owner->owned, &owned[index], 1);
    }
    free(place_of);
    map_clear(&places);
}

static int by_bytes(const void *first, const void *second) {
    const struct owner *a = first, *b = second;
    return a->owned.bytes != b->owned.bytes ? COMPARE(b->owned.bytes, a->owned.bytes) : COMPARE(a->node, b->node);
}

/* A family that holds much is opened, if a child of it then stands out. */
static void open_families(struct families *families, uint64_t total) {
    array_each (child, families) {
        struct family *parent = child->parent ? &families->items[child->parent - 1] : NULL;
        if (parent && parent->owner.owned.bytes > total / 100 * OPEN_ABOVE_PERCENT &&
            child->owner.owned.bytes > parent->owner.owned.bytes / 100 * TELLING_CHILD_PERCENT)
            parent->open = true;
    }
}

void owners_gather(struct owners *owners, const struct process *process, const struct moment *moment, unsigned device,
                   uint32_t root) {
    struct ownership *owned = ownership_gather(process, moment, device);
    struct families families = {0};
    gather_families(&families, &process->tree, owned, root);
    open_families(&families, root ? owned[root].bytes : moment->devices[device].allocated);
    array_each (family, &families) { /* parents come first, so each is still whole when it is taken from its own */
        struct family *parent = family->parent ? &families.items[family->parent - 1] : NULL;
        if (!parent) continue;
        if (parent->open)
            add_ownership(&parent->owner.owned, &family->owner.owned, -1);
        else
            *family = (struct family){{family->owner.name}, family->parent};
    }
    array_each (family, &families) {
        family->owner.alone = family->open;
        if (family->owner.owned.bytes)
            *array_push(owners) = family->owner;
        else
            free(family->owner.name);
    }
    array_sort(owners, by_bytes);
    array_clear(&families);
    free(owned);
}

void owners_clear(struct owners *owners) {
    array_each (owner, owners) free(owner->name);
    array_clear(owners);
}
