#include "formats/config/key_table.h"

#include "formats/base/text.h"

enum { MOST_COUNTED = 1 << 24, MOST_CHOICES = 16 };

struct key_names {
    char **items;
    size_t count, capacity;
};

/* What may stand under `prefix` ("" or "schedule."): keys, sections, and a section's keys with their dots. */
static struct key_names list_names(const struct key_table *table, const char *prefix) {
    struct key_names names = {0};
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        if (!key->name || !text_starts_with(key->name, prefix)) continue;
        const char *name = key->name + strlen(prefix), *dot = strchr(name, '.');
        bool opens = dot;
        array_each (earlier, &names) opens = opens && strncmp(*earlier, name, (size_t)(dot + 1 - name)) != 0;
        if (opens) *array_push(&names) = text_format("%.*s", (int)(dot - name), name);
        *array_push(&names) = memory_string(name);
    }
    return names;
}

static const char *last_part(const char *name) { return strrchr(name, '.') ? strrchr(name, '.') + 1 : name; }

static bool is_like_section(const struct key_table *table, const char *name) {
    return table->section && text_nearest(name, &table->section, 1);
}

/* The key that an unknown one was meant to be, wherever that belongs; or NULL. */
static const char *intended_key(const struct key_table *table, const char *name) {
    if (is_like_section(table, name)) return table->section;
    const char **leaves = memory_zeroed(table->count, sizeof *leaves), *intended = NULL;
    for (size_t i = 0; i < table->count; i++) leaves[i] = table->keys[i].name ? last_part(table->keys[i].name) : "";
    const char *nearest = text_nearest(last_part(name), leaves, table->count);
    for (size_t i = 0; !intended && i < table->count; i++)
        if (leaves[i] == nearest) intended = table->keys[i].name;
    free(leaves);
    return intended;
}

/* Improves on yaml_check_keys() for a key that is in the wrong section, or that has nothing like it. */
static bool check_placing(const struct key_table *table, const struct yaml_value *key, const char *prefix,
                          const struct key_names *names, struct error *error) {
    if (key->kind != YAML_SCALAR || text_nearest(key->text, (const char *const *)names->items, names->count))
        return true;
    const char *intended = intended_key(table, key->text);
    if (intended)
        return yaml_fail(key, error, "unknown key '%.100s'; did you mean '%s'%s?", key->text, intended,
                         *prefix && !strchr(intended, '.') ? ", with less indentation" : "");
    return *prefix || !table->advice || yaml_fail(key, error, "unknown key '%.100s'; %s", key->text, table->advice);
}

/* LightningCLI may write an object as its class and the arguments for it. */
static const struct yaml_value *without_class(const struct yaml_value *mapping) {
    static const struct yaml_value nothing = {YAML_NULL};
    const struct yaml_value *arguments = yaml_get(mapping, "init_args");
    bool has_class = yaml_get(mapping, "class_path");
    if (mapping->entries.count != (size_t)has_class + (arguments != NULL)) return mapping;
    return arguments ? arguments : has_class ? &nothing : mapping;
}

/* A copy of the mapping, whose entries the caller clears. Other programs' keys are left out, unless there are no
 * others. */
static struct yaml_value own_part(const struct key_table *table, const struct yaml_value *mapping,
                                  const struct key_names *names, bool shared) {
    struct yaml_value part = {mapping->kind, mapping->source, mapping->line, mapping->text, mapping->tag};
    array_each (entry, &mapping->entries) {
        bool is_own = !shared || is_like_section(table, entry->key->text);
        array_each (name, names) is_own |= !strcmp(*name, entry->key->text);
        if (is_own) *array_push(&part.entries) = *entry;
    }
    return shared && !part.entries.count ? own_part(table, mapping, names, false) : part;
}

/* `section` is NULL at the top. */
static bool read_section(const struct key_table *table, void *target, const struct yaml_value *whole,
                         const char *section, struct error *error) {
    char *prefix = section ? text_format("%s.", section) : memory_string("");
    struct key_names names = list_names(table, prefix);
    struct yaml_value mapping = own_part(table, without_class(whole), &names, table->shares_file && !section);
    bool read = true;
    array_each (entry, &mapping.entries) read = read && check_placing(table, entry->key, prefix, &names, error);
    read = read && yaml_check_keys(&mapping, section ? section : table->title, (const char *const *)names.items,
                                   names.count, error);
    for (size_t i = 0; read && i < mapping.entries.count; i++) {
        const struct yaml_entry *entry = &mapping.entries.items[i];
        char *name = text_format("%s%s", prefix, entry->key->text);
        const struct key *key = table->keys, *end = key + table->count;
        while (key < end && !(key->name && !strcmp(key->name, name))) key++;
        if (table->needs_values && entry->value->kind == YAML_NULL)
            read = yaml_fail(entry->key, error, "%s has no value; give it one, or remove the line", entry->key->text);
        else if (key < end)
            read = key->read((char *)target + key->offset, &(struct key_given){key, name, entry->value}, error);
        else
            read = read_section(table, target, entry->value, name, error);
        free(name);
    }
    array_each (name, &names) free(*name);
    array_clear(&names);
    array_clear(&mapping.entries);
    free(prefix);
    return read;
}

bool key_table_read(const struct key_table *table, void *target, const struct yaml_value *mapping,
                    struct error *error) {
    return read_section(table, target, mapping, NULL, error);
}

bool key_table_read_flags(const struct key_table *table, void *target, const struct arguments *arguments,
                          struct error *error) {
    bool read = true;
    for (const struct key *key = table->keys; read && key < table->keys + table->count; key++) {
        const char *text = key->option.name ? arguments_value(arguments, key->option.name) : NULL;
        if (!text) continue;
        struct yaml_value value = {YAML_SCALAR, .text = key->read == key_boolean ? "true" : (char *)text};
        char *name = text_format("--%s", key->option.name);
        read = key->read((char *)target + key->offset, &(struct key_given){key, name, &value}, error);
        free(name);
    }
    return read;
}

bool key_boolean(void *field, const struct key_given *given, struct error *error) {
    return yaml_to_boolean(given->value, given->name, field, error);
}

bool key_count(void *field, const struct key_given *given, struct error *error) {
    int64_t *number = field;
    return yaml_to_integer(given->value, given->name, number, error) &&
           (given->value->kind == YAML_NULL || (*number > 0 && *number <= MOST_COUNTED) ||
            yaml_fail(given->value, error, "%s must be a whole number from 1 to %d, not '%s'", given->name,
                      MOST_COUNTED, given->value->text));
}

bool key_share(void *field, const struct key_given *given, struct error *error) {
    double *share = field;
    return given->value->kind == YAML_NULL ||
           (yaml_to_number(given->value, given->name, share, NULL) && *share > 0 && *share <= 1) ||
           yaml_fail(given->value, error, "%s must be a number above 0 and at most 1, not '%.100s'", given->name,
                     given->value->text);
}

bool key_size(void *field, const struct key_given *given, struct error *error) {
    return yaml_to_size(given->value, given->name, field, error);
}

bool key_text(void *field, const struct key_given *given, struct error *error) {
    return yaml_to_text(given->value, given->name, field, error);
}

bool key_choice(void *field, const struct key_given *given, struct error *error) {
    const char *choices[MOST_CHOICES];
    char *list = memory_string(given->key->option.choices), *rest = list;
    size_t count = 0, index = SIZE_MAX;
    while (rest && count < MOST_CHOICES) choices[count++] = strsep(&rest, "|");
    bool read = yaml_to_choice(given->value, last_part(given->name), choices, count, &index, error);
    if (index != SIZE_MAX) *(unsigned *)field = (unsigned)index + 1;
    free(list);
    return read;
}
