#include "formats/import/spool.h"

#include "formats/base/file.h"

#include <errno.h>
#include <unistd.h>

static size_t page_bytes(const struct spool *spool) { return spool->item_size * SPOOL_PAGE_ITEMS; }

void spool_init(struct spool *spool, size_t item_size, size_t resident_bytes) {
    *spool = (struct spool){.item_size = item_size, .descriptor = -1};
    spool->most_resident = MAXIMUM(resident_bytes / page_bytes(spool), 2);
}

void spool_clear(struct spool *spool) {
    array_each (page, &spool->pages) free(page->bytes);
    array_clear(&spool->pages);
    array_clear(&spool->resident);
    if (spool->descriptor >= 0) close(spool->descriptor);
    spool->descriptor = -1;
    spool->count = 0;
}

static void fail(struct spool *spool) {
    if (!spool->failed) error_set(&spool->failure, "cannot use a scratch file: %s; set TMPDIR", strerror(errno));
    spool->failed = true;
}

static void store(struct spool *spool, size_t number) {
    struct spool_page *page = &spool->pages.items[number];
    if (!page->changed || spool->failed) return;
    if (spool->descriptor < 0 && (spool->descriptor = file_scratch(&spool->failure)) < 0) spool->failed = true;
    if (spool->failed || lseek(spool->descriptor, (off_t)(number * page_bytes(spool)), SEEK_SET) < 0 ||
        !file_write_all(spool->descriptor, page->bytes, page_bytes(spool)))
        fail(spool);
    page->changed = false;
    page->stored = true;
}

/* Takes the memory of a page that has not been used since the hand last passed it. */
static uint8_t *evict_for(struct spool *spool, size_t newcomer) {
    for (;;) {
        size_t *slot = &spool->resident.items[spool->hand++ % spool->resident.count];
        struct spool_page *page = &spool->pages.items[*slot];
        if (page->used) {
            page->used = false;
            continue;
        }
        store(spool, *slot);
        uint8_t *bytes = page->bytes;
        page->bytes = NULL;
        *slot = newcomer;
        return bytes;
    }
}

struct spool_page *spool_load(struct spool *spool, size_t page) {
    if (page >= spool->pages.count) array_resize(&spool->pages, page + 1);
    struct spool_page *loaded = &spool->pages.items[page];
    size_t size = page_bytes(spool);
    if (spool->resident.count < spool->most_resident) {
        loaded->bytes = memory_resize(NULL, 1, size);
        *array_push(&spool->resident) = page;
    } else {
        loaded->bytes = evict_for(spool, page);
    }
    if (loaded->stored && !spool->failed && !file_read_at(spool->descriptor, loaded->bytes, size, page * size))
        fail(spool);
    if (!loaded->stored || spool->failed) memset(loaded->bytes, 0, size);
    return loaded;
}

bool spool_check(const struct spool *spool, struct error *error) {
    return !spool->failed || error_set(error, "%s", spool->failure.message);
}
