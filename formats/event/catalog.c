#include "formats/event/catalog.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <stdio.h>

void catalog_clear(struct catalog *catalog) {
    array_each (string, &catalog->strings) free(*string);
    array_each (fact, &catalog->facts) {
        free(fact->key);
        free(fact->value);
    }
    array_clear(&catalog->strings);
    array_clear(&catalog->frames);
    array_clear(&catalog->modules);
    array_clear(&catalog->facts);
    array_clear(&catalog->changed_modules);
    array_clear(&catalog->changed_facts);
    map_clear(&catalog->string_ids);
    map_clear(&catalog->frame_ids);
}

void catalog_copy(struct catalog *copy, const struct catalog *catalog) {
    for (size_t id = 1; id < catalog->strings.count; id++) catalog_define_string(copy, id, catalog_string(catalog, id));
    for (size_t id = 1; id < catalog->frames.count; id++) catalog_define_frame(copy, id, catalog->frames.items[id]);
    for (size_t id = 1; id < catalog->modules.count; id++) catalog_define_module(copy, id, catalog->modules.items[id]);
    array_each (fact, &catalog->facts) catalog_set_fact(copy, fact->key, fact->value);
}

const char *catalog_string(const struct catalog *catalog, uint64_t id) {
    return id < catalog->strings.count && catalog->strings.items[id] ? catalog->strings.items[id] : "";
}

const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id) {
    static const struct frame none;
    return id < catalog->frames.count ? &catalog->frames.items[id] : &none;
}

const struct module_definition *catalog_module(const struct catalog *catalog, uint32_t id) {
    static const struct module_definition none;
    return id < catalog->modules.count ? &catalog->modules.items[id] : &none;
}

/* A string or fact that is too long is cut, not refused: its start still says what it is. */
static char *bounded_copy(const char *text) {
    size_t length = strnlen(text, LIMIT_STRING_BYTES);
    char *copy = memory_copy(text, length + 1);
    copy[length] = 0;
    return copy;
}

uint32_t catalog_intern_string(struct catalog *catalog, const char *text) {
    if (!*text) return 0;
    uint64_t key = map_hash(text, strnlen(text, LIMIT_STRING_BYTES)), id;
    for (; (id = map_get(&catalog->string_ids, key)); key++)
        if (!strncmp(catalog_string(catalog, id), text, LIMIT_STRING_BYTES)) return (uint32_t)id;
    id = MAXIMUM(catalog->strings.count, 1);
    if (!catalog_define_string(catalog, id, text)) return 0;
    map_put(&catalog->string_ids, key, id);
    return (uint32_t)id;
}

uint32_t catalog_intern_frame(struct catalog *catalog, struct frame frame) {
    uint64_t key = map_hash(&frame, sizeof frame), id;
    for (; (id = map_get(&catalog->frame_ids, key)); key++)
        if (!memcmp(&catalog->frames.items[id], &frame, sizeof frame)) return (uint32_t)id;
    id = MAXIMUM(catalog->frames.count, 1);
    if (!catalog_define_frame(catalog, id, frame)) return 0;
    map_put(&catalog->frame_ids, key, id);
    return (uint32_t)id;
}

uint32_t catalog_add_module(struct catalog *catalog, struct module_definition module) {
    size_t id = MAXIMUM(catalog->modules.count, 1);
    return catalog_define_module(catalog, id, module) ? (uint32_t)id : 0;
}

bool catalog_define_string(struct catalog *catalog, uint64_t id, const char *text) {
    if (!id || id >= LIMIT_DEFINITIONS) return false;
    if (id >= catalog->strings.count) array_resize(&catalog->strings, id + 1);
    char **string = &catalog->strings.items[id];
    if (*string && !strcmp(*string, text)) return true;
    char *copy = bounded_copy(text);
    free(*string);
    *string = copy;
    return true;
}

bool catalog_define_frame(struct catalog *catalog, uint64_t id, struct frame frame) {
    if (id >= LIMIT_DEFINITIONS || frame.caller >= id) return false;
    if (id >= catalog->frames.count) array_resize(&catalog->frames, id + 1);
    catalog->frames.items[id] = frame;
    return true;
}

bool catalog_define_module(struct catalog *catalog, uint64_t id, struct module_definition module) {
    if (!id || id >= LIMIT_MODULES) return false;
    if (id >= catalog->modules.count) array_resize(&catalog->modules, id + 1);
    if (!memcmp(&catalog->modules.items[id], &module, sizeof module)) return true;
    catalog->modules.items[id] = module;
    *array_push(&catalog->changed_modules) = (uint32_t)id;
    return true;
}

static struct fact *find_fact(const struct catalog *catalog, const char *key) {
    array_each (fact, &catalog->facts) {
        if (!strcmp(fact->key, key)) return fact;
    }
    return NULL;
}

void catalog_set_fact(struct catalog *catalog, const char *key, const char *value) {
    struct fact *fact = find_fact(catalog, key);
    if (fact ? !strcmp(fact->value, value) : !*value || catalog->facts.count >= LIMIT_FACTS) return;
    if (!fact) {
        fact = array_push(&catalog->facts);
        fact->key = bounded_copy(key);
    }
    char *copy = bounded_copy(value);
    free(fact->value);
    fact->value = copy;
    *array_push(&catalog->changed_facts) = (uint32_t)(fact - catalog->facts.items);
}

void catalog_set_fact_integer(struct catalog *catalog, const char *key, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    catalog_set_fact(catalog, key, text);
}

const char *catalog_fact(const struct catalog *catalog, const char *key) {
    const struct fact *fact = find_fact(catalog, key);
    return fact && *fact->value ? fact->value : NULL;
}

int64_t catalog_fact_integer(const struct catalog *catalog, const char *key, int64_t otherwise) {
    const char *text = catalog_fact(catalog, key);
    int64_t value;
    return text && text_to_integer(text, &value) ? value : otherwise;
}
