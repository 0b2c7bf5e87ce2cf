/* Pairs the allocations of two runs by call and site, and fits each size to the batch. */
#include "analyze/predict/batch/batch.h"

enum { MOST_ALIGNED = 1 << 22 }; /* cells of one alignment */

struct site_block {
    uint64_t site, size;
    uint32_t iteration, block;
};

struct site_blocks {
    struct site_block *items;
    size_t count, capacity;
};

struct stretch {
    const struct site_block *items;
    size_t count;
};

struct pairing {
    struct batch_fit *fit;
    double batch, other_batch;
    double paired, growing; /* bytes */
};

static uint64_t text_key(const char *text) { return map_hash(text, strlen(text)); }

static uint64_t site_of(const struct script *script, const struct script_block *block) {
    const struct frame *frame = catalog_frame(script->catalog, block->stack);
    uint32_t node = script->calls.items[block->call].node;
    uint64_t key = node ? text_key(script->tree->nodes.items[node].name) : 0;
    uint8_t phase = script->actions.items[block->birth].phase;
    key = map_mix(key + text_key(catalog_string(script->catalog, frame->function))) + frame->line;
    return map_mix(key) + (phase * 2U + !!(block->flags & SCRIPT_RECOMPUTED)) * 2 +
           !device_is_accelerator(block->device);
}

static int by_site(const void *a, const void *b) {
    const struct site_block *left = a, *right = b;
    if (left->site != right->site) return COMPARE(left->site, right->site);
    if (left->iteration != right->iteration) return COMPARE(left->iteration, right->iteration);
    return COMPARE(left->block, right->block);
}

static struct site_blocks sort_blocks(const struct script *script) {
    struct site_blocks list = {0};
    for (uint32_t i = 1; i < script->blocks.count; i++) {
        const struct script_block *block = &script->blocks.items[i];
        if (block->birth == NEVER || block->flags & SCRIPT_ROLE) continue;
        *array_push(&list) =
            (struct site_block){site_of(script, block), block->size, script->actions.items[block->birth].iteration, i};
    }
    array_sort(&list, by_site);
    return list;
}

static struct stretch stretch_at(const struct site_blocks *list, size_t first) {
    size_t end = first;
    while (end < list->count && list->items[end].site == list->items[first].site &&
           list->items[end].iteration == list->items[first].iteration)
        end++;
    return (struct stretch){list->items + first, end - first};
}

/* The site's blocks in that iteration, or else in the nearest one that has it. `*cursor` only moves on. */
static struct stretch counterpart(const struct site_blocks *list, size_t *cursor, const struct site_block *like) {
    while (*cursor < list->count && list->items[*cursor].site < like->site) ++*cursor;
    struct stretch found = {0};
    for (size_t first = *cursor; first < list->count && list->items[first].site == like->site; first += found.count) {
        if (found.count && list->items[first].iteration > like->iteration) break;
        found = stretch_at(list, first);
    }
    return found;
}

/* 3 for sizes that are plainly one allocation's, 1 for those that a line could join, and else 0. */
static unsigned likeness(const struct pairing *pairing, uint64_t size, uint64_t other_size) {
    double own = (double)size * pairing->other_batch, other = (double)other_size * pairing->batch;
    if (size == other_size || own == other || own * pairing->other_batch == other * pairing->batch) return 3;
    return (size < other_size) == (pairing->batch < pairing->other_batch) && own < 2 * other && other < 2 * own
               ? 1
               : (size < other_size) == (own > other);
}

static void fit_pair(struct pairing *pairing, const struct site_block *own, const struct site_block *other,
                     bool varies) {
    struct batch_growth *growth = &pairing->fit->items[own->block];
    double size = (double)own->size, batch = pairing->batch, ratio = pairing->other_batch / batch;
    bool grows = growth->linear > 0;
    if (grows) pairing->paired += size;
    if (growth->sum.columns) return; /* it is known from its kernel */
    if (varies) {
        /* Sizes that follow the data, as an expert's do, would make a line of their noise. */
        if (own->size != other->size) *growth = (struct batch_growth){.linear = size / batch};
    } else if (size * ratio * ratio == (double)other->size) {
        *growth = (struct batch_growth){.square = size / batch / batch};
    } else if (likeness(pairing, own->size, other->size)) {
        double slope = ((double)other->size - size) / (pairing->other_batch - batch);
        *growth = (struct batch_growth){size - slope * batch, slope};
    }
}

/* An operator can change its algorithm with the size, and so make other allocations. */
static void align(struct pairing *pairing, struct stretch own, struct stretch other, bool varies) {
    size_t width = other.count + 1;
    if ((own.count + 1) * width > MOST_ALIGNED) return;
    uint32_t *scores = memory_zeroed((own.count + 1) * width, sizeof *scores);
    for (size_t i = own.count; i--;) {
        for (size_t j = other.count; j--;) {
            uint32_t skipping = MAXIMUM(scores[(i + 1) * width + j], scores[i * width + j + 1]);
            uint32_t taking =
                scores[(i + 1) * width + j + 1] + likeness(pairing, own.items[i].size, other.items[j].size);
            scores[i * width + j] = MAXIMUM(skipping, taking);
        }
    }
    for (size_t i = 0, j = 0; i < own.count && j < other.count;) {
        unsigned like = likeness(pairing, own.items[i].size, other.items[j].size);
        if (like && scores[i * width + j] == scores[(i + 1) * width + j + 1] + like)
            fit_pair(pairing, &own.items[i++], &other.items[j++], varies);
        else if (scores[i * width + j] == scores[(i + 1) * width + j])
            i++;
        else
            j++;
    }
    free(scores);
}

/* Whether the site's sizes differ between iterations of one run. */
static bool site_varies(const struct site_blocks *list, size_t first) {
    struct stretch earlier = stretch_at(list, first);
    for (first += earlier.count; first < list->count && list->items[first].site == earlier.items->site;) {
        struct stretch later = stretch_at(list, first);
        for (size_t i = 0; later.count == earlier.count && i < later.count; i++)
            if (later.items[i].size != earlier.items[i].size) return true;
        earlier = later;
        first += later.count;
    }
    return false;
}

double batch_pair(struct batch_fit *fit, const struct script *script, uint64_t recorded, const struct script *other,
                  uint64_t other_recorded) {
    struct pairing pairing = {fit, (double)recorded, (double)other_recorded};
    struct site_blocks own = sort_blocks(script), others = sort_blocks(other);
    array_each (block, &own) {
        if (fit->items[block->block].linear > 0) pairing.growing += (double)block->size;
    }
    bool varies = false;
    for (size_t first = 0, cursor = 0; first < own.count;) {
        struct stretch mine = stretch_at(&own, first), theirs = counterpart(&others, &cursor, mine.items);
        if (!first || own.items[first - 1].site != mine.items->site) varies = site_varies(&own, first);
        if (mine.count != theirs.count) align(&pairing, mine, theirs, varies);
        for (size_t i = 0; mine.count == theirs.count && i < mine.count; i++)
            fit_pair(&pairing, &mine.items[i], &theirs.items[i], varies);
        first += mine.count;
    }
    array_clear(&own);
    array_clear(&others);
    return pairing.growing > 0 ? pairing.paired / pairing.growing : 1;
}
