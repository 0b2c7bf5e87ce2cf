#include "capture/agent/claims.h"

#include "capture/agent/recorder.h"
#include "capture/agent/table.h"
#include "formats/base/limits.h"

#include <pthread.h>

enum { MOST_BLOCKS = 1 << 19 };

/* In order of offset and size, as one flat block can hold thousands of parameters. */
struct claim_list {
    size_t count, capacity;
    bool is_lasting;
    struct claim items[];
};

static struct claimed {
    pthread_mutex_t lock;
    struct map blocks; /* to lists */
} claimed = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic uint64_t added, lasting_dropped;

static uint64_t block_key(unsigned device, uint64_t address) { return address ^ (uint64_t)device << 57; }
static struct claim_list *list_of(uint64_t value) { return (struct claim_list *)(uintptr_t)value; }

static size_t first_not_before(const struct claim_list *list, const struct claim *claim) {
    size_t begin = 0;
    for (size_t length = list->count; length;) {
        const struct claim *middle = &list->items[begin + length / 2];
        bool before = middle->offset != claim->offset ? middle->offset < claim->offset : middle->size < claim->size;
        if (before) begin += length / 2 + 1;
        length = before ? (length - 1) / 2 : length / 2;
    }
    return begin;
}

bool claims_find(unsigned device, uint64_t address, struct claim *claim) {
    pthread_mutex_lock(&claimed.lock);
    const struct claim_list *list = list_of(map_get(&claimed.blocks, block_key(device, address)));
    size_t index = list ? first_not_before(list, claim) : 0;
    bool found = list && index < list->count && list->items[index].offset == claim->offset &&
                 list->items[index].size == claim->size;
    if (found) *claim = list->items[index];
    pthread_mutex_unlock(&claimed.lock);
    return found;
}

/* NULL if there is no room. The role is then recorded again when it is next seen, which does no harm. */
static struct claim_list *list_with_room(uint64_t key) {
    struct claim_list *list = list_of(map_get(&claimed.blocks, key));
    if (list && list->count < list->capacity) return list;
    size_t count = list ? list->count : 0, capacity = count ? count * 2 : 1;
    if (count >= LIMIT_BLOCK_ROLES) return NULL;
    struct claim_list *larger = realloc(list, sizeof *larger + capacity * sizeof *larger->items);
    if (!larger) return NULL;
    if (!count) larger->is_lasting = false;
    larger->count = count;
    larger->capacity = capacity;
    if (table_put(&claimed.blocks, key, (uintptr_t)larger, MOST_BLOCKS)) return larger;
    free(larger);
    return NULL;
}

void claims_add(unsigned device, uint64_t address, struct claim claim, unsigned category) {
    pthread_mutex_lock(&claimed.lock);
    struct claim_list *list = list_with_room(block_key(device, address));
    if (list) {
        size_t index = first_not_before(list, &claim);
        memmove(&list->items[index + 1], &list->items[index], (list->count++ - index) * sizeof claim);
        list->items[index] = claim;
        list->is_lasting |= category == CATEGORY_PARAMETER || category == CATEGORY_OPTIMIZER;
    }
    added++;
    pthread_mutex_unlock(&claimed.lock);
    claims_repeat(device, address, claim, category);
}

void claims_repeat(unsigned device, uint64_t address, struct claim claim, unsigned category) {
    recorder_put(&(struct event){.kind = EVENT_ROLE,
                                 .device = (uint8_t)device,
                                 .module = claim.module,
                                 .address = address,
                                 .size = claim.size,
                                 .role = {category, claim.offset, claim.label}});
}

void claims_drop(unsigned device, uint64_t address) {
    pthread_mutex_lock(&claimed.lock);
    struct claim_list *list = list_of(map_remove(&claimed.blocks, block_key(device, address)));
    pthread_mutex_unlock(&claimed.lock);
    if (!list) return;
    if (list->is_lasting) lasting_dropped++;
    free(list);
}

uint64_t claims_added(void) { return added; }
uint64_t claims_lasting_dropped(void) { return lasting_dropped; }

void claims_forget(void) {
    pthread_mutex_lock(&claimed.lock);
    for (size_t i = 0; i < claimed.blocks.capacity; i++) free(list_of(claimed.blocks.entries[i].value));
    map_clear(&claimed.blocks);
    pthread_mutex_unlock(&claimed.lock);
}

void claims_after_fork(void) { claimed = (struct claimed){.lock = PTHREAD_MUTEX_INITIALIZER}; }
