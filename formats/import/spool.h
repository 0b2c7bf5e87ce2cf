/* An array that can outgrow memory: the pages in recent use stay resident, and the rest wait in a scratch file. */
#pragma once

#include "formats/base/array.h"
#include "formats/base/error.h"

#include <stdint.h>

enum { SPOOL_PAGE_ITEMS = 1024 };

struct spool_page {
    uint8_t *bytes; /* NULL unless resident */
    bool used, changed, stored;
};

struct spool {
    size_t item_size, most_resident, hand;
    uint64_t count;
    ARRAY(struct spool_page) pages;
    ARRAY(size_t) resident;
    int descriptor;
    bool failed; /* the scratch file did, so items may have been lost; ask once the work is done */
    struct error failure;
};

void spool_init(struct spool *spool, size_t item_size, size_t resident_bytes);
void spool_clear(struct spool *spool);

/* For the two below. */
struct spool_page *spool_load(struct spool *spool, size_t page);

static inline struct spool_page *spool_page_of(struct spool *spool, uint64_t index) {
    size_t number = index / SPOOL_PAGE_ITEMS;
    bool is_resident = number < spool->pages.count && spool->pages.items[number].bytes;
    struct spool_page *page = is_resident ? &spool->pages.items[number] : spool_load(spool, number);
    page->used = true;
    return page;
}

/* Both addresses are valid until the next call. An item that was never written is zeroed. */
static inline const void *spool_read(struct spool *spool, uint64_t index) {
    return spool_page_of(spool, index)->bytes + index % SPOOL_PAGE_ITEMS * spool->item_size;
}

static inline void *spool_write(struct spool *spool, uint64_t index) {
    struct spool_page *page = spool_page_of(spool, index);
    page->changed = true;
    if (index >= spool->count) spool->count = index + 1;
    return page->bytes + index % SPOOL_PAGE_ITEMS * spool->item_size;
}

/* False, with the reason, if the scratch file ever failed. */
bool spool_check(const struct spool *spool, struct error *error);
