#include "formats/config/yaml.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

#include <math.h>
#include <strings.h>

enum { LONGEST_NUMBER = 64 };

static bool is_absent(const struct yaml_value *value) { return !value || value->kind == YAML_NULL; }
static bool is_plain_scalar(const struct yaml_value *value) { return value->kind == YAML_SCALAR && !value->tag; }

static bool refuse(const struct yaml_value *value, const char *name, const char *wanted, struct error *error) {
    if (value->tag)
        return yaml_fail(value, error, "%s must be %s; '%.100s' means nothing here", name, wanted, value->tag);
    if (value->kind == YAML_SCALAR)
        return yaml_fail(value, error, "%s must be %s, not '%.100s'", name, wanted, value->text);
    return yaml_fail(value, error, "%s must be %s, not %s", name, wanted,
                     value->kind == YAML_LIST      ? "a list"
                     : value->kind == YAML_MAPPING ? "a mapping"
                                                   : "empty");
}

/* Says what `value` should have been: the nearest of `names`, or else all of them. */
static bool refuse_name(const struct yaml_value *value, const char *what, const char *const *names, size_t count,
                        struct error *error) {
    const char *nearest = text_nearest(value->text, names, count);
    if (nearest) return yaml_fail(value, error, "unknown %s '%.100s'; did you mean '%s'?", what, value->text, nearest);
    struct buffer list = {0};
    for (size_t i = 0; i < count; i++) buffer_print(&list, "%s%s", i ? ", " : "", names[i]);
    yaml_fail(value, error, "unknown %s '%.100s'; choose from %s", what, value->text, buffer_text(&list));
    buffer_clear(&list);
    return false;
}

const struct yaml_value *yaml_get(const struct yaml_value *mapping, const char *key) {
    for (size_t i = 0; mapping && i < mapping->entries.count; i++) {
        const struct yaml_entry *entry = &mapping->entries.items[i];
        if (!strcmp(entry->key->text, key)) return is_absent(entry->value) ? NULL : entry->value;
    }
    return NULL;
}

bool yaml_check_keys(const struct yaml_value *mapping, const char *name, const char *const *keys, size_t count,
                     struct error *error) {
    if (is_absent(mapping)) return true;
    if (mapping->kind != YAML_MAPPING) return refuse(mapping, name, "a mapping of 'key: value' lines", error);
    array_each (entry, &mapping->entries) {
        const struct yaml_value *key = entry->key;
        if (key->kind != YAML_SCALAR) return refuse(key, "a key", "a name", error);
        size_t index = 0;
        while (index < count && strcmp(keys[index], key->text) != 0) index++;
        if (index == count) return refuse_name(key, "key", keys, count, error);
        for (const struct yaml_entry *earlier = mapping->entries.items; earlier < entry; earlier++) {
            if (strcmp(earlier->key->text, key->text) != 0) continue;
            if (!key->line) return yaml_fail(key, error, "'%s' is set twice; keep one", key->text);
            return yaml_fail(key, error, "'%s' is set twice, also on line %u; keep one", key->text, earlier->key->line);
        }
    }
    return true;
}

bool yaml_to_boolean(const struct yaml_value *value, const char *name, bool *result, struct error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "n", "y", "0", "1"};
    if (is_absent(value)) return true;
    for (size_t i = 0; is_plain_scalar(value) && i < COUNT_OF(words); i++) {
        if (strcasecmp(value->text, words[i]) != 0) continue;
        *result = i % 2;
        return true;
    }
    return refuse(value, name, "true or false", error);
}

/* A long double holds every 64-bit integer. YAML allows "1_000". */
static bool read_number(const struct yaml_value *value, long double *number) {
    char digits[LONGEST_NUMBER], *end;
    size_t length = 0;
    if (!is_plain_scalar(value) || strlen(value->text) >= sizeof digits) return false;
    for (const char *next = value->text; *next; next++)
        if (*next != '_') digits[length++] = *next;
    digits[length] = 0;
    *number = strtold(digits, &end);
    return end > digits && !end[strspn(end, " \n")] && isfinite((double)*number);
}

bool yaml_to_integer(const struct yaml_value *value, const char *name, int64_t *result, struct error *error) {
    if (is_absent(value)) return true;
    long double number;
    if (!read_number(value, &number) || number != floorl(number) || fabsl(number) >= 0x1p63L)
        return refuse(value, name, "a whole number", error);
    *result = (int64_t)number;
    return true;
}

bool yaml_to_number(const struct yaml_value *value, const char *name, double *result, struct error *error) {
    if (is_absent(value)) return true;
    long double number;
    if (!read_number(value, &number)) return refuse(value, name, "a number", error);
    *result = (double)number;
    return true;
}

bool yaml_to_size(const struct yaml_value *value, const char *name, uint64_t *bytes, struct error *error) {
    if (is_absent(value)) return true;
    long double number;
    if (read_number(value, &number) && number >= 0 && number == floorl(number) && number < 0x1p64L) {
        *bytes = (uint64_t)number;
        return true;
    }
    if (is_plain_scalar(value) && !read_number(value, &number) && size_parse(value->text, bytes, NULL)) return true;
    return refuse(value, name, "a size, such as 40GiB or 1.5GB", error);
}

bool yaml_to_text(const struct yaml_value *value, const char *name, const char **result, struct error *error) {
    if (is_absent(value)) return true;
    if (!is_plain_scalar(value)) return refuse(value, name, "a text", error);
    *result = value->text;
    return true;
}

bool yaml_to_choice(const struct yaml_value *value, const char *name, const char *const *choices, size_t count,
                    size_t *result, struct error *error) {
    if (is_absent(value)) return true;
    if (!is_plain_scalar(value)) return refuse(value, name, "a name", error);
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(value->text, choices[i]) != 0) continue;
        *result = i;
        return true;
    }
    return refuse_name(value, name, choices, count, error);
}

bool yaml_to_texts(const struct yaml_value *value, const char *name, struct yaml_texts *result, struct error *error) {
    static const char wanted[] = "a name or a list of names";
    if (is_absent(value)) return true;
    size_t first = result->values.count;
    if (value->kind == YAML_SCALAR || value->tag) *array_push(&result->values) = value;
    array_each (item, &value->items) *array_push(&result->values) = *item;
    array_each (entry, &value->entries) {
        if (!is_absent(entry->value)) return refuse(value, name, wanted, error);
        *array_push(&result->values) = entry->key;
    }
    for (size_t i = first; i < result->values.count; i++) {
        const struct yaml_value *item = result->values.items[i];
        if (is_plain_scalar(item)) continue;
        return item->tag ? refuse(item, name, wanted, error)
                         : yaml_fail(item, error, "each item of %s must be a name", name);
    }
    return true;
}
