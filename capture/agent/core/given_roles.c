#include "capture/agent/core/given_roles.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/table.h"
#include "formats/base/limits.h"

#include <pthread.h>

enum { MOST_BLOCKS = 1 << 19, SIEVE_BITS = 1 << 15, MOST_SPARES = 1 << 12 };

/* In order of offset and size, as one flat block can hold thousands of parameters. */
struct role_list {
    size_t count, capacity;
    bool is_lasting;
    struct given_role items[];
};

static struct known {
    pthread_mutex_t lock;
    struct map blocks; /* to lists */
    size_t spare_count;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Lists with room for one role. Each step makes and drops one for every gradient. */
static struct role_list *spares[MOST_SPARES];

/* Few freed blocks have a role, and this tells so of the others with no lock. A bit is set while its count is not 0. */
static _Atomic uint64_t sieve[SIEVE_BITS / 64];
static uint32_t sieve_counts[SIEVE_BITS];

static _Atomic uint64_t added, lasting_dropped;

static uint64_t block_key(unsigned device, uint64_t address) { return address ^ (uint64_t)device << 57; }
static struct role_list *list_of(uint64_t value) { return (struct role_list *)(uintptr_t)value; }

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

static size_t first_not_before(const struct role_list *list, const struct given_role *given) {
    size_t begin = 0;
    for (size_t length = list->count; length;) {
        const struct given_role *middle = &list->items[begin + length / 2];
        bool before = middle->offset != given->offset ? middle->offset < given->offset : middle->size < given->size;
        if (before) begin += length / 2 + 1;
        length = before ? (length - 1) / 2 : length / 2;
    }
    return begin;
}

WARM bool given_roles_find(unsigned device, uint64_t address, struct given_role *given) {
    if (!passes_sieve(block_key(device, address))) return false;
    pthread_mutex_lock(&known.lock);
    const struct role_list *list = list_of(map_get(&known.blocks, block_key(device, address)));
    size_t index = list ? first_not_before(list, given) : 0;
    bool found = list && index < list->count && list->items[index].offset == given->offset &&
                 list->items[index].size == given->size;
    if (found) *given = list->items[index];
    pthread_mutex_unlock(&known.lock);
    return found;
}

/* NULL if there is no room. The role is then recorded again when it is next seen, which does no harm. */
static struct role_list *list_with_room(uint64_t key) {
    struct role_list *list = list_of(map_get(&known.blocks, key));
    if (list && list->count < list->capacity) return list;
    size_t count = list ? list->count : 0, capacity = count ? count * 2 : 1;
    if (count >= LIMIT_BLOCK_ROLES) return NULL;
    struct role_list *larger = !list && known.spare_count
                                   ? spares[--known.spare_count]
                                   : realloc(list, sizeof *larger + capacity * sizeof *larger->items);
    if (!larger) return NULL;
    if (!count) larger->is_lasting = false;
    larger->count = count;
    larger->capacity = capacity;
    if (!table_put(&known.blocks, key, (uintptr_t)larger, MOST_BLOCKS)) {
        free(larger);
        return NULL;
    }
    if (!count) count_in_sieve(key, 1);
    return larger;
}

WARM void given_roles_add(unsigned device, uint64_t address, struct given_role given, unsigned category) {
    pthread_mutex_lock(&known.lock);
    struct role_list *list = list_with_room(block_key(device, address));
    if (list) {
        size_t index = first_not_before(list, &given);
        memmove(&list->items[index + 1], &list->items[index], (list->count++ - index) * sizeof given);
        list->items[index] = given;
        list->is_lasting |=
            category == CATEGORY_PARAMETER || category == CATEGORY_BUFFER || category == CATEGORY_OPTIMIZER;
    }
    added++;
    pthread_mutex_unlock(&known.lock);
    given_roles_repeat(device, address, given, category);
}

void given_roles_repeat(unsigned device, uint64_t address, struct given_role given, unsigned category) {
    recorder_put(&(struct event){.kind = EVENT_ROLE,
                                 .device = (uint8_t)device,
                                 .module = given.module,
                                 .address = address,
                                 .size = given.size,
                                 .role = {category, given.offset, given.label}});
}

WARM static void drop_list(uint64_t key) {
    pthread_mutex_lock(&known.lock);
    struct role_list *list = list_of(map_remove(&known.blocks, key));
    if (list) {
        count_in_sieve(key, -1);
        if (list->is_lasting) lasting_dropped++;
        if (list->capacity == 1 && known.spare_count < MOST_SPARES)
            spares[known.spare_count++] = list;
        else
            free(list);
    }
    pthread_mutex_unlock(&known.lock);
}

void given_roles_drop(unsigned device, uint64_t address) {
    if (passes_sieve(block_key(device, address))) drop_list(block_key(device, address));
}

uint64_t given_roles_added(void) { return added; }
uint64_t given_roles_lasting_dropped(void) { return lasting_dropped; }

void given_roles_forget(void) {
    pthread_mutex_lock(&known.lock);
    for (size_t i = 0; i < known.blocks.capacity; i++) free(list_of(known.blocks.entries[i].value));
    map_clear(&known.blocks);
    for (size_t i = 0; i < COUNT_OF(sieve); i++) sieve[i] = 0;
    memset(sieve_counts, 0, sizeof sieve_counts);
    pthread_mutex_unlock(&known.lock);
}

void given_roles_after_fork(void) { known = (struct known){.lock = PTHREAD_MUTEX_INITIALIZER}; }
