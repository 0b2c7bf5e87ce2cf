#include "formats/config/values.h"

#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/cli/display.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define THEIRS "fts_examples.profiling.npp_hooks."

enum { MOST_NAMES = 256, LONGEST_NAME = 200 }; /* the whole must fit in one environment variable */
static const int64_t most_calls = 1000000000000000;
static const double shortest_interval = 0.001, longest_interval = 1e9;

/* Each of ours, and then its other name. */
static const char *const built_in_hooks[] = {
    CONFIG_BUILT_IN "pre_forward",  THEIRS "_hook_npp_pre_forward",
    CONFIG_BUILT_IN "post_forward", THEIRS "_hook_npp_post_forward",
    CONFIG_BUILT_IN "reset_state",  THEIRS "_reset_memory_hooks_state",
    CONFIG_BUILT_IN "pack",         THEIRS "_npp_hook",
    CONFIG_BUILT_IN "identity",     "identity_lambda",
};

const char *config_built_in_hook(const char *path) {
    for (size_t i = 0; i < COUNT_OF(built_in_hooks); i++)
        if (!strcmp(path, built_in_hooks[i])) return built_in_hooks[i - i % 2];
    return NULL;
}

static bool is_dotted_path(const char *text) {
    bool starts_part = true;
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        if (*next == '.' ? starts_part : *next < 0x80 && !isalnum(*next) && !strchr("_-", *next)) return false;
        starts_part = *next == '.';
    }
    return !starts_part && strchr(text, '.');
}

static bool check_hook(const struct yaml_value *hook, struct error *error) {
    if (config_built_in_hook(hook->text)) return true;
    bool dotted = is_dotted_path(hook->text);
    bool ours = text_starts_with(hook->text, THEIRS) || text_starts_with(hook->text, CONFIG_BUILT_IN);
    if (dotted && !ours) return true;
    const char *nearest = text_nearest(hook->text, built_in_hooks, COUNT_OF(built_in_hooks));
    if (nearest)
        return yaml_fail(hook, error, "no built-in hook is named '%s'; did you mean '%s'?", hook->text, nearest);
    return yaml_fail(hook, error, "cannot import the hook '%s'; write it as module.function", hook->text);
}

static bool check_name(const struct yaml_value *name, const struct config_spec *spec, struct error *error) {
    if (strlen(name->text) > LONGEST_NAME)
        return yaml_fail(name, error, "a name in %s is over %d bytes long", spec->name, LONGEST_NAME);
    if (spec->type == CONFIG_HOOKS) return check_hook(name, error);
    if (*name->text && !isdigit((unsigned char)*name->text) && !strpbrk(name->text, " \t\n,;/")) return true;
    return yaml_fail(name, error, "'%s' is not a name; write %s as [first, second]", name->text, spec->name);
}

static bool read_names(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                       struct error *error) {
    if (!yaml_to_texts(given, spec->name, &value->names, error)) return false;
    if (value->names.values.count > MOST_NAMES)
        return yaml_fail(given, error, "%s has more than %d names", spec->name, MOST_NAMES);
    array_each (name, &value->names.values) {
        if (!check_name(*name, spec, error)) return false;
    }
    return true;
}

static bool read_count(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                       struct error *error) {
    int lowest = spec->type == CONFIG_DEPTH;
    if (spec->type == CONFIG_DEPTH && !strcasecmp(given->text, "all")) {
        value->text = memory_string("all");
        return true;
    }
    if (!yaml_to_integer(given, spec->name, &value->integer, error)) return false;
    if (value->integer > most_calls) return yaml_fail(given, error, "%s is too large", spec->name);
    return value->integer >= lowest ||
           yaml_fail(given, error, "%s must be %d or more, not %s", spec->name, lowest, given->text);
}

static bool read_unit(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                      struct error *error) {
    const char *text = "";
    enum unit unit;
    struct error reason;
    if (!yaml_to_text(given, spec->name, &text, error)) return false;
    if (!unit_parse(text, &unit, &reason)) return yaml_fail(given, error, "%s: %s", spec->name, reason.message);
    value->text = memory_string(unit_name(unit));
    return true;
}

static bool append_folder(struct buffer *path, const struct config_spec *spec, const struct yaml_value *given,
                          struct error *error) {
    bool in_parts = given->tag && strstr(given->tag, "pathlib.") && given->items.count; /* as PyYAML saves a Path */
    for (size_t i = 0; i < (in_parts ? given->items.count : 1); i++) {
        const char *part = "";
        if (!yaml_to_text(in_parts ? given->items.items[i] : given, spec->name, &part, error)) return false;
        buffer_print(path, "%s%s", path->size && path->bytes[path->size - 1] != '/' ? "/" : "", part);
    }
    return true;
}

/* Absolute, since the job may change its directory, and memreport may run from another. */
static char *absolute_folder(const char *path) {
    const char *home = getenv("HOME");
    if (home && path[0] == '~' && (!path[1] || path[1] == '/')) return text_format("%s%s", home, path + 1);
    char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    char *absolute =
        here ? text_format("%s/%s", here, path + (text_starts_with(path, "./") ? 2 : 0)) : memory_string(path);
    free(here);
    return absolute;
}

static bool read_folder(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                        struct error *error) {
    struct buffer path = {0};
    bool read = append_folder(&path, spec, given, error);
    if (read && path.size) value->text = absolute_folder(buffer_text(&path));
    struct stat existing;
    if (value->text && !stat(value->text, &existing) && !S_ISDIR(existing.st_mode))
        read = yaml_fail(given, error, "%s must be a folder, and %s is a file", spec->name, value->text);
    buffer_clear(&path);
    return read;
}

bool config_value_read(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                       struct error *error) {
    const char *text = "";
    switch (spec->type) {
    case CONFIG_BOOLEAN: return yaml_to_boolean(given, spec->name, &value->boolean, error);
    case CONFIG_COUNT:
    case CONFIG_DEPTH: return read_count(value, spec, given, error);
    case CONFIG_SECONDS:
        if (!yaml_to_number(given, spec->name, &value->number, error)) return false;
        if (value->number > longest_interval) return yaml_fail(given, error, "%s is too large", spec->name);
        return value->number >= shortest_interval || yaml_fail(given, error, "%s must be at least %g seconds, not %s",
                                                               spec->name, shortest_interval, given->text);
    case CONFIG_TEXT:
        if (!yaml_to_text(given, spec->name, &text, error)) return false;
        value->text = memory_string(text);
        return true;
    case CONFIG_FOLDER: return read_folder(value, spec, given, error);
    case CONFIG_UNIT: return read_unit(value, spec, given, error);
    default: return read_names(value, spec, given, error);
    }
}

static void put_names(const struct config_value *value, bool hooks, struct buffer *json) {
    buffer_print(json, "[");
    array_each (name, &value->names.values) {
        const char *ours = hooks ? config_built_in_hook((*name)->text) : NULL;
        if (name > value->names.values.items) buffer_print(json, ", ");
        display_quote(json, ours ? ours : (*name)->text);
    }
    buffer_print(json, "]");
}

void config_value_json(const struct config_value *value, const struct config_spec *spec, struct buffer *json) {
    if (value->text) {
        display_quote(json, value->text);
        return;
    }
    switch (spec->type) {
    case CONFIG_BOOLEAN: buffer_print(json, value->boolean ? "true" : "false"); break;
    case CONFIG_COUNT:
    case CONFIG_DEPTH: buffer_print(json, "%" PRId64, value->integer); break;
    case CONFIG_SECONDS: buffer_print(json, "%.9g", value->number); break;
    case CONFIG_NAMES:
    case CONFIG_HOOKS: put_names(value, spec->type == CONFIG_HOOKS, json); break;
    default: buffer_print(json, "null");
    }
}

void config_value_clear(struct config_value *value) {
    free(value->text);
    array_clear(&value->names.values);
    *value = (struct config_value){0};
}
