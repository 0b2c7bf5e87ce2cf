#include "formats/config/config.h"

#include "formats/base/text.h"
#include "formats/cli/display.h"
#include "formats/config/key_table.h"
#include "formats/config/values.h"

#include <inttypes.h>
#include <unistd.h>

#define SECTION "memprofiler_cfg"

static struct yaml_tree *add_tree(struct config *config) {
    return *array_push(&config->trees) = memory_zeroed(1, sizeof(struct yaml_tree));
}

static const struct config_spec *find_spec(const char *name) {
    for (const struct config_spec *spec = config_specs; spec < config_specs + CONFIG_KEY_COUNT; spec++)
        if (!strcmp(spec->name, name)) return spec;
    return NULL;
}

static bool take_key(void *field, const struct key_given *given, struct error *error) {
    struct config_value *value = field;
    config_value_clear(value);
    if (given->value->kind == YAML_NULL) return true;
    value->given = given->value;
    return config_value_read(value, find_spec(given->name), given->value, error);
}

static bool take_mapping(struct config *config, const struct yaml_value *mapping, struct error *error) {
    struct key keys[CONFIG_KEY_COUNT];
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++)
        keys[i] = (struct key){config_specs[i].name, take_key, i * sizeof *config->values};
    struct key_table table = {
        keys, CONFIG_KEY_COUNT, "the configuration", SECTION,
        "'memcap --help' lists the keys, which in a file that other programs read go under '" SECTION ":'"};
    return key_table_read(&table, config->values, mapping, error);
}

/* LightningCLI also takes "model.init_args.memprofiler_cfg" as one key. */
static bool names_section(const struct yaml_value *key) {
    return !strcmp(key->text, SECTION) || text_ends_with(key->text, "." SECTION);
}

static bool find_section(const struct yaml_tree *tree, const struct yaml_value **section, struct error *error) {
    const struct yaml_entry *found = NULL;
    array_each (value, &tree->values) {
        array_each (entry, &(*value)->entries) {
            if (!names_section(entry->key) || (found && found->value == entry->value)) continue;
            if (found && found->value->kind != YAML_NULL && entry->value->kind != YAML_NULL)
                return yaml_fail(entry->key, error, SECTION " is here and on line %u; keep one", found->key->line);
            if (!found || found->value->kind == YAML_NULL) found = entry;
        }
    }
    *section = found ? found->value : tree->root;
    return true;
}

bool config_load(struct config *config, const char *path, struct error *error) {
    config->given = true;
    struct yaml_tree *tree = add_tree(config);
    bool is_inline = *path == '{' && access(path, F_OK) != 0;
    const struct yaml_value *section = NULL;
    return (is_inline ? yaml_tree_parse(tree, "config", false, path, strlen(path), error)
                      : yaml_tree_load(tree, path, error)) &&
           find_section(tree, &section, error) && take_mapping(config, section, error);
}

static bool is_list(const struct config_spec *spec) { return spec->type == CONFIG_NAMES || spec->type == CONFIG_HOOKS; }

/* The assignment as a YAML mapping. A shell has taken the quotes off a text, and "a,b" is a list. */
static char *assignment_as_yaml(const char *key, const char *value) {
    const struct config_spec *spec = find_spec(key);
    struct buffer yaml = {0};
    display_quote(&yaml, key);
    buffer_print(&yaml, ": ");
    bool is_text = spec && (spec->type == CONFIG_TEXT || spec->type == CONFIG_FOLDER);
    if (is_text && !strchr("'\"", *value) && strcmp(value, "null") != 0)
        display_quote(&yaml, value);
    else
        buffer_print(&yaml, spec && is_list(spec) && !strchr("[{!", *value) && strchr(value, ',') ? "[%s]" : "%s",
                     value);
    return buffer_text(&yaml);
}

bool config_set(struct config *config, const char *assignment, struct error *error) {
    config->given = true;
    const char *equals = strchr(assignment, '='), *start = strstr(assignment, SECTION ".");
    if (!equals || equals == assignment)
        return error_set(error, "--set takes KEY=VALUE, such as schedule.max_iter=5, not '%.100s'", assignment);
    start = start && start < equals ? start + strlen(SECTION ".") : assignment;
    char *key = text_format("%.*s", (int)(equals - start), start), *yaml = assignment_as_yaml(key, equals + 1);
    char *source = text_format("--set %.200s", assignment);
    struct yaml_tree *tree = add_tree(config);
    bool set =
        yaml_tree_parse(tree, source, false, yaml, strlen(yaml), error) && take_mapping(config, tree->root, error);
    free(source);
    free(yaml);
    free(key);
    return set;
}

static bool take_default(struct config *config, enum config_key key, struct error *error) {
    const struct config_spec *spec = &config_specs[key];
    struct yaml_tree *tree = add_tree(config);
    config_value_clear(&config->values[key]);
    return yaml_tree_parse(tree, "the defaults", false, spec->initial, strlen(spec->initial), error) &&
           config_value_read(&config->values[key], spec, tree->root, error);
}

bool config_finish(struct config *config, struct error *error) {
    for (enum config_key key = 0; key < CONFIG_KEY_COUNT; key++)
        if (!config->values[key].given && !take_default(config, key, error)) return false;
    int64_t warmup = config->values[CONFIG_WARMUP_ITERS].integer;
    struct config_value *last = &config->values[CONFIG_MAX_ITER];
    if (!last->given) last->integer = warmup + 1;
    if (last->given && last->integer && last->integer <= warmup)
        return yaml_fail(last->given, error,
                         "schedule.max_iter (%" PRId64 ") must be above schedule.warmup_iters (%" PRId64
                         "), or no call is collected; 0 means no end",
                         last->integer, warmup);
    const struct config_value *pair = &config->values[CONFIG_SAVED_TENSORS_FUNCTIONS];
    if (pair->given && config->values[CONFIG_ENABLE_SAVED_TENSORS_HOOKS].boolean && pair->names.values.count != 2)
        return yaml_fail(pair->given, error,
                         "saved_tensors_funcs must be two functions, as in [my.pack, identity_lambda]");
    return true;
}

void config_clear(struct config *config) {
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++) config_value_clear(&config->values[i]);
    array_each (tree, &config->trees) {
        yaml_tree_clear(*tree);
        free(*tree);
    }
    array_clear(&config->trees);
    config->given = false;
}

static void put_place(struct buffer *json, const char *name, const struct yaml_value *value) {
    char *place = value->line ? text_format("%s:%u", value->source, value->line) : memory_string(value->source);
    if (json->bytes[json->size - 1] != '{') buffer_print(json, ", ");
    display_quote(json, name);
    buffer_print(json, ": ");
    display_quote(json, place);
    free(place);
}

char *config_json(const struct config *config) {
    struct buffer json = {0};
    buffer_print(&json, "{");
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++) {
        buffer_print(&json, "\"%s\": ", config_specs[i].name);
        config_value_json(&config->values[i], &config_specs[i], &json);
        buffer_print(&json, ", ");
    }
    buffer_print(&json, "\"places\": {");
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++) {
        const struct config_value *value = &config->values[i];
        if (value->given) put_place(&json, config_specs[i].name, value->given);
        if (!value->given || config_specs[i].type != CONFIG_HOOKS) continue;
        array_each (hook, &value->names.values) put_place(&json, (*hook)->text, *hook);
    }
    buffer_print(&json, "}}");
    return buffer_text(&json);
}
