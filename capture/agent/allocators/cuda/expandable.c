/* Expandable segments grow by driver calls that PyTorch imports through no slot: it keeps a table of pointers to them,
 * DriverAPI. We change the two that matter, the first time that the table is fetched. */
#include "capture/agent/allocators/cuda/internal.h"

#include <dlfcn.h>

/* The table is longer than this in every release, and has both calls among these entries. */
enum { ENTRIES_SEARCHED = 10, DRIVER_VERSION = 12000 };

static void **(*real_get_table)(void);
static api_map *real_map;
static api_unmap *real_unmap;

/* Symmetric memory maps pages too, but not under the allocator's lock. */
static bool is_recorded(void) { return recorder_is_on() && held_allocator_is_locked(); }

static int hook_map(unsigned long long address, size_t size, size_t offset, unsigned long long page,
                    unsigned long long flags) {
    int status = real_map(address, size, offset, page, flags);
    if (!status && is_recorded()) segments_note_range(address, size, MEMORY_EXPANDABLE);
    return status;
}

static int hook_unmap(unsigned long long address, size_t size) {
    if (is_recorded()) segments_note_removal(address, size, MEMORY_EXPANDABLE);
    return real_unmap(address, size);
}

/* Releases differ in which of three ways they use to find a driver call, and the ways may give different addresses. */
static void **find_entry(void **table, const char *name) {
    void *addresses[3] = {0}, *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), **found = NULL;
    api_entry_point_by_version *by_version = rebind_lookup(SYMBOL_RUNTIME("GetDriverEntryPointByVersion"));
    api_entry_point *newest = rebind_lookup(SYMBOL_RUNTIME("GetDriverEntryPoint"));
    if (driver) addresses[0] = dlsym(driver, name);
    if (by_version) by_version(name, &addresses[1], DRIVER_VERSION, 0, NULL);
    if (!by_version && newest) newest(name, &addresses[2], 0, NULL);
    for (void **entry = table; entry < table + ENTRIES_SEARCHED; entry++) {
        if (!*entry || (*entry != addresses[0] && *entry != addresses[1] && *entry != addresses[2])) continue;
        if (found) return NULL;
        found = entry;
    }
    return found;
}

static void **hook_get_table(void) {
    static atomic_flag tried = ATOMIC_FLAG_INIT;
    void **table = real_get_table();
    if (atomic_flag_test_and_set(&tried)) return table;
    void **map = find_entry(table, "cuMemMap"), **unmap = find_entry(table, "cuMemUnmap");
    if (!map || !unmap) return table;
    real_map = *map;
    real_unmap = *unmap;
    __atomic_store_n(unmap, (void *)hook_unmap, __ATOMIC_RELEASE);
    __atomic_store_n(map, (void *)hook_map, __ATOMIC_RELEASE);
    return table;
}

void expandable_install(void) { rebind(SYMBOL_DRIVER_TABLE, hook_get_table, &real_get_table); }
