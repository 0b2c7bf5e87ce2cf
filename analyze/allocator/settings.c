#include "analyze/allocator/model.h"
#include "formats/base/array.h"
#include "formats/base/text.h"

#include <ctype.h>

#define MEBIBYTE ((uint64_t)1 << 20)

struct allocator_settings allocator_defaults(void) {
    return (struct allocator_settings){.capacity = UINT64_MAX,
                                       .max_split_size = UINT64_MAX,
                                       .max_unsplit_rounding = 20 * MEBIBYTE,
                                       .large_segment_size = 20 * MEBIBYTE,
                                       .fraction = 1};
}

static bool read_mebibytes(const char *key, const char *value, int64_t least, uint64_t *bytes, struct error *error) {
    int64_t number;
    if (!text_to_integer(value, &number) || number < least)
        return error_set(error, "%s takes a whole number from %d up, and not '%s'", key, (int)least, value);
    *bytes = (uint64_t)MINIMUM(number, INT32_MAX) * MEBIBYTE;
    return true;
}

static bool read_power_of_two(const char *text, int64_t *number) {
    return text && text_to_integer(text, number) && *number >= 0 && *number <= INT32_MAX && !(*number & (*number - 1));
}

/* "4", or "[256:1,512:2,>:4]", in which the first entry also covers the sizes below it. */
static bool read_divisions(struct allocator_settings *settings, char *value) {
    int64_t divisions, size;
    size_t from = 0;
    if (*value != '[') {
        if (!read_power_of_two(value, &divisions)) return false;
        while (from < ALLOCATOR_DIVISION_RANGES) settings->divisions[from++] = (uint32_t)divisions;
        return true;
    }
    char *rest;
    for (char *key = strtok_r(value, "[]:,", &rest); key; key = strtok_r(NULL, "[]:,", &rest)) {
        if (!read_power_of_two(strtok_r(NULL, "[]:,", &rest), &divisions)) return false;
        size_t last = ALLOCATOR_DIVISION_RANGES - 1;
        if (strcmp(key, ">") != 0) {
            if (!read_power_of_two(key, &size) || !size) return false;
            last = MINIMUM((size_t)__builtin_ctzll((uint64_t)size), last);
            if (from) from = last;
        }
        while (from <= last) settings->divisions[from++] = (uint32_t)divisions;
    }
    return true;
}

static bool read_setting(struct allocator_settings *settings, const char *key, char *value, struct error *error) {
    if (!strcmp(key, "max_split_size_mb")) return read_mebibytes(key, value, 20, &settings->max_split_size, error);
    if (!strcmp(key, "max_non_split_rounding_mb"))
        return read_mebibytes(key, value, 20, &settings->max_unsplit_rounding, error);
    if (!strcmp(key, "large_segment_size_mb"))
        return read_mebibytes(key, value, 11, &settings->large_segment_size, error);
    if (!strcmp(key, "roundup_power2_divisions"))
        return read_divisions(settings, value) || error_set(error, "%s takes powers of two", key);
    if (!strcmp(key, "expandable_segments")) {
        settings->expandable = !strcmp(value, "True");
        return settings->expandable || !strcmp(value, "False") ||
               error_set(error, "%s takes True or False, and not '%s'", key, value);
    }
    if (!strcmp(key, "per_process_memory_fraction")) {
        char *end;
        double fraction = strtod(value, &end);
        if (*end || !(fraction > 0 && fraction <= 1))
            return error_set(error, "%s takes a number above 0 and up to 1, and not '%s'", key, value);
        settings->fraction = fraction;
        return true;
    }
    bool harmless = text_starts_with(key, "pinned_") || !strcmp(key, "release_lock_on_cudamalloc") ||
                    (!strcmp(key, "backend") && !strcmp(value, "native"));
    settings->unmodelled |= !harmless;
    return true;
}

bool allocator_settings_parse(struct allocator_settings *settings, const char *text, struct error *error) {
    if (!text) return true;
    char *copy = memory_string(text), *end = copy;
    for (const char *next = text; *next; next++)
        if (!isspace((unsigned char)*next)) *end++ = *next;
    *end = 0;

    bool read = true;
    for (char *key = copy, *after; read && key < end; key = after + 1) {
        bool in_list = false;
        for (after = key; *after && (in_list || *after != ','); after++)
            if (*after == '[' || *after == ']') in_list = *after == '[';
        *after = 0;
        char *colon = strchr(key, ':');
        if (colon) *colon = 0;
        read = colon ? read_setting(settings, key, colon + 1, error)
                     : error_set(error, "'%s' is no allocator setting: write one as expandable_segments:True", key);
    }
    free(copy);
    return read;
}
