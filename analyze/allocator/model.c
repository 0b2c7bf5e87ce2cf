#include "analyze/allocator/model.h"

#include "formats/base/array.h"
#include "formats/base/map.h"

enum {
    OWN_SEGMENT = 10 << 20, /* from this up, a request gets a segment of its own size */
    SEGMENT_ROUNDING = 2 << 20,
};

#define FIRST_ADDRESS ((uint64_t)1 << 48)    /* above any that a recorded process had */
#define EXPANDABLE_SPACE ((uint64_t)1 << 44) /* of addresses, for each stream and pool */

enum piece_state { PIECE_FREE, PIECE_USED, PIECE_HELD, PIECE_UNMAPPED };

/* A part of a segment. Its neighbours are in the same segment. */
struct piece {
    uint64_t address, size;
    struct piece *previous, *next;
    uint32_t stream;
    enum piece_state state;
    bool small, expandable;
};

struct pieces {
    struct piece **items;
    size_t count, capacity;
};

struct allocator {
    struct allocator_settings settings;
    struct allocator_observer observer;
    struct allocator_totals totals;
    struct pieces cached;   /* by pool, stream, size and address */
    struct pieces unmapped; /* by pool, stream and address */
    struct map taken;       /* from an address to its used or held piece */
    uint64_t next_address;
};

static uint64_t round_up(uint64_t size, uint64_t unit) { return size + (unit - size % unit) % unit; }
static struct piece *piece_of(uint64_t map_value) { return (struct piece *)(uintptr_t)map_value; }
static bool is_free(const struct piece *piece) { return piece && piece->state == PIECE_FREE; }
static bool same_pool(const struct piece *a, const struct piece *b) {
    return a->small == b->small && a->stream == b->stream;
}

static bool comes_before(const struct piece *a, const struct piece *b) {
    if (a->small != b->small) return b->small;
    if (a->stream != b->stream) return a->stream < b->stream;
    return a->size != b->size && a->state == PIECE_FREE ? a->size < b->size : a->address < b->address;
}

static size_t place_of(const struct pieces *list, const struct piece *key) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (comes_before(list->items[middle], key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct pieces *list_for(struct allocator *allocator, const struct piece *piece) {
    return piece->state == PIECE_FREE ? &allocator->cached : &allocator->unmapped;
}

static void unlist(struct allocator *allocator, const struct piece *piece) {
    struct pieces *list = list_for(allocator, piece);
    size_t place = place_of(list, piece);
    array_remove(list, place, 1);
}

/* Lists a piece as free or unmapped, and lets it swallow neighbours that are the same. */
static void enlist(struct allocator *allocator, struct piece *piece, enum piece_state state) {
    piece->state = state;
    struct piece *before = piece->previous, *after = piece->next;
    if (before && before->state == state) {
        unlist(allocator, before);
        piece->address = before->address;
        piece->size += before->size;
        if ((piece->previous = before->previous)) piece->previous->next = piece;
        free(before);
    }
    if (after && after->state == state) {
        unlist(allocator, after);
        piece->size += after->size;
        if ((piece->next = after->next)) piece->next->previous = piece;
        free(after);
    }
    struct pieces *list = list_for(allocator, piece);
    size_t place = place_of(list, piece);
    *array_insert(list, place) = piece;
}

/* Takes a listed piece off its list, and cuts it down to `part`. What lies on either side stays as it was. */
static void carve(struct allocator *allocator, struct piece *piece, struct allocator_block part) {
    unlist(allocator, piece);
    struct piece whole = *piece;
    piece->state = PIECE_USED;
    piece->address = part.address;
    piece->size = part.size;
    if (part.address > whole.address) {
        struct piece *before = piece->previous = memory_copy(&whole, sizeof whole);
        before->size = part.address - whole.address;
        before->next = piece;
        if (before->previous) before->previous->next = before;
        enlist(allocator, before, whole.state);
    }
    if (part.address + part.size < whole.address + whole.size) {
        struct piece *after = piece->next = memory_copy(&whole, sizeof whole);
        after->address = part.address + part.size;
        after->size = whole.address + whole.size - after->address;
        after->previous = piece;
        if (after->next) after->next->previous = after;
        enlist(allocator, after, whole.state);
    }
}

static void count_range(struct allocator *allocator, const struct piece *piece, bool added) {
    struct allocator_totals *totals = &allocator->totals;
    totals->reserved += added ? piece->size : 0 - piece->size;
    totals->segment_changes++;
    totals->peak_reserved = MAXIMUM(totals->peak_reserved, totals->reserved);
    if (allocator->observer.tell)
        allocator->observer.tell(allocator->observer.owner, (struct allocator_block){piece->address, piece->size},
                                 piece->stream, added);
}

static bool has_room(const struct allocator *allocator, uint64_t size) {
    return allocator->totals.reserved + size <= allocator->settings.capacity;
}

uint64_t allocator_page_size(const struct allocator_settings *settings, bool small) {
    return small ? ALLOCATOR_SMALL_SEGMENT : settings->large_segment_size;
}

static uint64_t round_request(const struct allocator_settings *settings, uint64_t size) {
    if (size < ALLOCATOR_SMALLEST_BLOCK) return ALLOCATOR_SMALLEST_BLOCK;
    int power = 63 - __builtin_clzll(size);
    uint64_t divisions = settings->divisions[MINIMUM(MAXIMUM(power - 20, 0), ALLOCATOR_DIVISION_RANGES - 1)];
    if (divisions < 2 || size <= ALLOCATOR_SMALLEST_BLOCK * divisions) return round_up(size, ALLOCATOR_SMALLEST_BLOCK);
    return round_up(size, ((uint64_t)1 << power) / divisions);
}

uint64_t allocator_block_size(const struct allocator_settings *settings, uint64_t requested, uint64_t room) {
    uint64_t size = MINIMUM(round_request(settings, requested), room), rest = room - size;
    bool splits = size <= ALLOCATOR_SMALL_REQUEST || settings->expandable
                      ? rest >= ALLOCATOR_SMALLEST_BLOCK
                      : size < settings->max_split_size && rest > ALLOCATOR_SMALL_REQUEST;
    return splits ? size : room;
}

uint64_t allocator_growth(const struct allocator_settings *settings, uint64_t requested, uint64_t free_end) {
    uint64_t size = round_request(settings, requested),
             page = allocator_page_size(settings, size <= ALLOCATOR_SMALL_REQUEST);
    if (settings->expandable) return round_up(size - MINIMUM(free_end, size - 1), page);
    return size < OWN_SEGMENT ? page : round_up(size, SEGMENT_ROUNDING);
}

/* A piece that can grow counts as all that it could become, so that it is used last. */
static uint64_t reach(const struct piece *piece) {
    return piece->size + (piece->next && piece->next->state == PIECE_UNMAPPED ? piece->next->size : 0);
}

static struct piece *find_cached(const struct allocator *allocator, const struct piece *wanted) {
    const struct pieces *list = &allocator->cached;
    size_t place = place_of(list, wanted);
    if (place == list->count || !same_pool(list->items[place], wanted)) return NULL;
    struct piece *found = list->items[place];
    while (found->expandable && ++place < list->count && same_pool(list->items[place], wanted) &&
           reach(list->items[place]) < reach(found))
        found = list->items[place];
    const struct allocator_settings *settings = &allocator->settings;
    uint64_t too_large = wanted->size < settings->max_split_size ? settings->max_split_size
                                                                 : wanted->size + settings->max_unsplit_rounding;
    return found->size < too_large ? found : NULL;
}

static struct piece *new_segment(struct allocator *allocator, const struct piece *like, uint64_t size) {
    struct piece *piece = memory_copy(like, sizeof *like);
    piece->address = allocator->next_address;
    piece->size = size;
    allocator->next_address += size + SEGMENT_ROUNDING;
    return piece;
}

/* The lowest free or unmapped piece that, with those that follow it, spans the request. */
static struct piece *find_space(struct allocator *allocator, const struct piece *wanted) {
    array_each (gap, &allocator->unmapped) {
        if (!same_pool(*gap, wanted)) continue;
        struct piece *first = is_free((*gap)->previous) ? (*gap)->previous : *gap;
        uint64_t span = 0;
        for (const struct piece *piece = first; piece && (is_free(piece) || piece->state == PIECE_UNMAPPED);
             piece = piece->next)
            if ((span += piece->size) >= wanted->size) return first;
    }
    uint64_t page = allocator_page_size(&allocator->settings, wanted->small);
    allocator->next_address = round_up(allocator->next_address, page);
    struct piece *space = new_segment(allocator, wanted, round_up(MAXIMUM(EXPANDABLE_SPACE, wanted->size), page));
    space->expandable = true;
    enlist(allocator, space, PIECE_UNMAPPED);
    return space;
}

static struct piece *expand(struct allocator *allocator, const struct piece *wanted) {
    struct piece *piece = find_space(allocator, wanted);
    while (!is_free(piece) || piece->size < wanted->size) {
        uint64_t missing = wanted->size - (is_free(piece) ? piece->size : 0);
        if (is_free(piece)) piece = piece->next;
        uint64_t size =
            MINIMUM(round_up(missing, allocator_page_size(&allocator->settings, piece->small)), piece->size);
        if (!has_room(allocator, size)) return NULL;
        carve(allocator, piece, (struct allocator_block){piece->address, size});
        count_range(allocator, piece, true);
        enlist(allocator, piece, PIECE_FREE);
    }
    return piece;
}

static struct piece *reserve(struct allocator *allocator, const struct piece *wanted) {
    if (allocator->settings.expandable) return expand(allocator, wanted);
    uint64_t size = allocator_growth(&allocator->settings, wanted->size, 0);
    if (!has_room(allocator, size)) return NULL;
    struct piece *piece = new_segment(allocator, wanted, size);
    count_range(allocator, piece, true);
    enlist(allocator, piece, PIECE_FREE);
    return piece;
}

/* Gives back a whole segment, or the whole pages of an expandable piece. */
static void give_back(struct allocator *allocator, struct piece *piece) {
    if (piece->expandable) {
        uint64_t page = allocator_page_size(&allocator->settings, piece->small);
        uint64_t start = round_up(piece->address, page), end = (piece->address + piece->size) / page * page;
        if (start >= end) return;
        carve(allocator, piece, (struct allocator_block){start, end - start});
        count_range(allocator, piece, false);
        enlist(allocator, piece, PIECE_UNMAPPED);
    } else if (!piece->previous && !piece->next) {
        unlist(allocator, piece);
        count_range(allocator, piece, false);
        free(piece);
    }
}

/* Under max_split_size_mb, PyTorch first tries to make room by giving back only oversize blocks. */
static bool give_back_oversize(struct allocator *allocator, const struct piece *wanted) {
    uint64_t limit = allocator->settings.max_split_size, released = 0;
    if (limit == UINT64_MAX || allocator->settings.expandable) return false;
    struct piece key = *wanted;
    key.size = MAXIMUM(key.size, limit);
    struct pieces *list = &allocator->cached;
    size_t place = place_of(list, &key);
    if (place < list->count && same_pool(list->items[place], wanted)) {
        give_back(allocator, list->items[place]);
        return true;
    }
    while (released < key.size && place-- && same_pool(list->items[place], wanted) &&
           list->items[place]->size >= limit) {
        released += list->items[place]->size;
        give_back(allocator, list->items[place]);
    }
    return released >= key.size;
}

void allocator_empty_cache(struct allocator *allocator) {
    struct pieces chosen = {0};
    for (size_t i = 0; i < allocator->taken.capacity; i++) {
        struct piece *piece = piece_of(allocator->taken.entries[i].value);
        if (piece && piece->state == PIECE_HELD) *array_push(&chosen) = piece;
    }
    array_each (piece, &chosen) allocator_release(allocator, (*piece)->address);
    chosen.count = 0;
    array_each (piece, &allocator->cached) *array_push(&chosen) = *piece;
    array_each (piece, &chosen) give_back(allocator, *piece);
    array_clear(&chosen);
}

static struct allocator_block take(struct allocator *allocator, struct piece *piece, struct allocator_block part) {
    carve(allocator, piece, part);
    map_put(&allocator->taken, part.address, (uintptr_t)piece);
    allocator->totals.allocated += part.size;
    allocator->totals.peak_allocated = MAXIMUM(allocator->totals.peak_allocated, allocator->totals.allocated);
    return part;
}

struct allocator_block allocator_allocate(struct allocator *allocator, uint64_t requested, uint32_t stream) {
    const struct allocator_settings *settings = &allocator->settings;
    struct piece wanted = {.size = round_request(settings, MINIMUM(requested, FIRST_ADDRESS)), .stream = stream};
    wanted.small = wanted.size <= ALLOCATOR_SMALL_REQUEST;
    struct piece *piece = find_cached(allocator, &wanted);
    if (!piece) piece = reserve(allocator, &wanted);
    if (!piece && give_back_oversize(allocator, &wanted)) piece = reserve(allocator, &wanted);
    if (!piece) {
        allocator_empty_cache(allocator);
        piece = reserve(allocator, &wanted);
    }
    if (!piece) return (struct allocator_block){0};
    return take(allocator, piece,
                (struct allocator_block){piece->address, allocator_block_size(settings, wanted.size, piece->size)});
}

void allocator_free(struct allocator *allocator, uint64_t address, bool held) {
    struct piece *piece = piece_of(map_get(&allocator->taken, address));
    if (!piece || piece->state != PIECE_USED) return;
    allocator->totals.allocated -= piece->size;
    piece->state = PIECE_HELD;
    if (!held) allocator_release(allocator, address);
}

void allocator_release(struct allocator *allocator, uint64_t address) {
    struct piece *piece = piece_of(map_get(&allocator->taken, address));
    if (!piece || piece->state != PIECE_HELD) return;
    map_remove(&allocator->taken, address);
    enlist(allocator, piece, PIECE_FREE);
}

bool allocator_adopt_segment(struct allocator *allocator, struct allocator_block range, uint32_t stream) {
    if (!range.size || range.address >= FIRST_ADDRESS || range.size >= FIRST_ADDRESS - range.address) return false;
    array_each (other, &allocator->cached) {
        if ((*other)->address < range.address + range.size && range.address < (*other)->address + (*other)->size)
            return false;
    }
    struct piece piece = {range.address, range.size, .stream = stream, .small = range.size <= ALLOCATOR_SMALL_SEGMENT};
    count_range(allocator, &piece, true);
    enlist(allocator, memory_copy(&piece, sizeof piece), PIECE_FREE);
    return true;
}

bool allocator_adopt_block(struct allocator *allocator, struct allocator_block block) {
    if (!block.size || map_get(&allocator->taken, block.address)) return false;
    array_each (piece, &allocator->cached) {
        uint64_t offset = block.address - (*piece)->address;
        if (offset >= (*piece)->size || block.size > (*piece)->size - offset) continue;
        take(allocator, *piece, block);
        return true;
    }
    return false;
}

struct allocator *allocator_create(const struct allocator_settings *settings,
                                   const struct allocator_observer *observer) {
    struct allocator *allocator = memory_zeroed(1, sizeof *allocator);
    allocator->settings = *settings;
    if (observer) allocator->observer = *observer;
    allocator->next_address = FIRST_ADDRESS;
    return allocator;
}

void allocator_destroy(struct allocator *allocator) {
    if (!allocator) return;
    for (size_t i = 0; i < allocator->taken.capacity; i++) free(piece_of(allocator->taken.entries[i].value));
    array_each (piece, &allocator->cached) free(*piece);
    array_each (piece, &allocator->unmapped) free(*piece);
    array_clear(&allocator->cached);
    array_clear(&allocator->unmapped);
    map_clear(&allocator->taken);
    free(allocator);
}

const struct allocator_totals *allocator_totals(const struct allocator *allocator) { return &allocator->totals; }
