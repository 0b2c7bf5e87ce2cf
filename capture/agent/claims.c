#include "capture/agent/claims.h"

#include "capture/agent/heat.h"
#include "capture/agent/recorder.h"
#include "capture/agent/table.h"
#include "formats/base/limits.h"

#include <pthread.h>

enum { MOST_BLOCKS = 1 << 19, SIEVE_BITS = 1 << 15, MOST_SPARES = 1 << 12 };

/* In order of offset and size, as one flat block can hold thousands of parameters. */
struct claim_list {
    size_t count, capacity;
    bool is_lasting;
    struct claim items[];
};

static struct claimed {
    pthread_mutex_t lock;
    struct map blocks; /* to lists */
    size_t spare_count;
} claimed = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Lists with room for one claim. Each step makes and drops one for every gradient. */
static struct claim_list *spares[MOST_SPARES];

/* Few freed blocks have a role, and this tells so of the others with no lock. A bit is set while its count is not 0. */
static _Atomic uint64_t sieve[SIEVE_BITS / 64];
static uint32_t sieve_counts[SIEVE_BITS];

static _Atomic uint64_t added, lasting_dropped;

static uint64_t block_key(unsigned device, uint64_t address) { return address ^ (uint64_t)device << 57; }
static struct claim_list *list_of(uint64_t value) { return (struct claim_list *)(uintptr_t)value; }

static size_t sieve_bit(uint64_t key) { return map_mix(key) % SIEVE_BITS; }

static bool passes_sieve(uint64_t key) {
    return atomic_load_explicit(&sieve[sieve_bit(key) / 64], memory_order_relaxed) >> sieve_bit(key) % 64 & 1;
}

static void count_in_sieve(uint64_t key, int change) {
    size_t bit = sieve_bit(key);
    uint64_t mask = (uint64_t)1 << bit % 64, word = atomic_load_explicit(&sieve[bit / 64], memory_order_relaxed);
    sieve_counts[bit] += (uint32_t)change;
    atomic_store_explicit(&sieve[bit / 64], sieve_counts[bit] ? word | mask : word & ~mask, memory_order_relaxed);
}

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

WARM bool claims_find(unsigned device, uint64_t address, struct claim *claim) {
    if (!passes_sieve(block_key(device, address))) return false;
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
    struct claim_list *larger = !list && claimed.spare_count
                                    ? spares[--claimed.spare_count]
                                    : realloc(list, sizeof *larger + capacity * sizeof *larger->items);
    if (!larger) return NULL;
    if (!count) larger->is_lasting = false;
    larger->count = count;
    larger->capacity = capacity;
    if (!table_put(&claimed.blocks, key, (uintptr_t)larger, MOST_BLOCKS)) {
        free(larger);
        return NULL;
    }
    if (!count) count_in_sieve(key, 1);
    return larger;
}

WARM void claims_add(unsigned device, uint64_t address, struct claim claim, unsigned category) {
    pthread_mutex_lock(&claimed.lock);
    struct claim_list *list = list_with_room(block_key(device, address));
    if (list) {
        size_t index = first_not_before(list, &claim);
        memmove(&list->items[index + 1], &list->items[index], (list->count++ - index) * sizeof claim);
        list->items[index] = claim;
        list->is_lasting |=
            category == CATEGORY_PARAMETER || category == CATEGORY_BUFFER || category == CATEGORY_OPTIMIZER;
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

WARM static void drop_list(uint64_t key) {
    pthread_mutex_lock(&claimed.lock);
    struct claim_list *list = list_of(map_remove(&claimed.blocks, key));
    if (list) {
        count_in_sieve(key, -1);
        if (list->is_lasting) lasting_dropped++;
        if (list->capacity == 1 && claimed.spare_count < MOST_SPARES)
            spares[claimed.spare_count++] = list;
        else
            free(list);
    }
    pthread_mutex_unlock(&claimed.lock);
}

void claims_drop(unsigned device, uint64_t address) {
    if (passes_sieve(block_key(device, address))) drop_list(block_key(device, address));
}

uint64_t claims_added(void) { return added; }
uint64_t claims_lasting_dropped(void) { return lasting_dropped; }

void claims_forget(void) {
    pthread_mutex_lock(&claimed.lock);
    for (size_t i = 0; i < claimed.blocks.capacity; i++) free(list_of(claimed.blocks.entries[i].value));
    map_clear(&claimed.blocks);
    for (size_t i = 0; i < COUNT_OF(sieve); i++) sieve[i] = 0;
    memset(sieve_counts, 0, sizeof sieve_counts);
    pthread_mutex_unlock(&claimed.lock);
}

void claims_after_fork(void) { claimed = (struct claimed){.lock = PTHREAD_MUTEX_INITIALIZER}; }
