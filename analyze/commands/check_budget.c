#include "analyze/commands/check_budget.h"

#include "analyze/replay/tree.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/config/yaml.h"

#include <math.h>

static const char *const measure_names[] = {"at_peak", "peak_owned", "peak_during"};

const char *measure_name(enum measure measure) { return measure_names[measure]; }

/* A bare number other than 0 could be meant as bytes, percent or a fraction, so it is refused. */
static bool read_tolerance(struct budget *budget, const char *text, struct error *error) {
    char *end;
    double number = strtod(text, &end);
    budget->tolerance_percent = 0;
    budget->tolerance_bytes = 0;
    end += strspn(end, " ");
    if (end != text && isfinite(number) && number >= 0) {
        if (!strcmp(end, "%") || (!*end && number == 0)) {
            budget->tolerance_percent = number;
            return true;
        }
        if (*end && size_parse(text, &budget->tolerance_bytes, NULL)) return true;
    }
    return error_set(error, "the tolerance is a percentage such as 2%%, or a size such as 100MiB, not '%s'", text);
}

/* An empty value, as an unset variable leaves in a template, must not turn a check off. */
static bool has_every_value(const struct yaml_value *mapping, struct error *error) {
    if (!mapping) return true;
    array_each (entry, &mapping->entries) {
        if (entry->value->kind == YAML_NULL)
            return yaml_fail(entry->key, error, "%s has no value; give it one, or remove the line", entry->key->text);
    }
    return true;
}

static bool add_module(struct budget *budget, const char *pattern, enum measure measure, const struct yaml_value *value,
                       struct error *error) {
    uint64_t bytes = BUDGET_UNSET;
    if (!yaml_to_size(value, pattern, &bytes, error)) return false;
    if (bytes != BUDGET_UNSET)
        *array_push(&budget->modules) = (struct module_budget){memory_string(pattern), measure, bytes};
    return true;
}

static bool read_modules(struct budget *budget, const struct yaml_value *modules, struct error *error) {
    if (!modules) return true;
    if (modules->kind != YAML_MAPPING)
        return yaml_fail(modules, error, "modules takes a budget for each name, as in `model.layers.*: 2GiB`");
    array_each (entry, &modules->entries) {
        const char *pattern = entry->key->text;
        size_t before = budget->modules.count;
        if (entry->value->kind != YAML_MAPPING) {
            if (!add_module(budget, pattern, MEASURE_AT_PEAK, entry->value, error)) return false;
        } else {
            if (!yaml_check_keys(entry->value, pattern, measure_names, MEASURE_COUNT, error) ||
                !has_every_value(entry->value, error))
                return false;
            for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
                if (!add_module(budget, pattern, measure, yaml_get(entry->value, measure_names[measure]), error))
                    return false;
        }
        if (budget->modules.count == before) return yaml_fail(entry->key, error, "%s has no budget", pattern);
    }
    return true;
}

static bool read_categories(struct budget *budget, const struct yaml_value *categories, struct error *error) {
    const char *names[CATEGORY_COUNT];
    for (enum category category = 0; category < CATEGORY_COUNT; category++) names[category] = category_name(category);
    bool sound = yaml_check_keys(categories, "categories", names, CATEGORY_COUNT, error);
    for (enum category category = 0; sound && category < CATEGORY_COUNT; category++)
        sound =
            yaml_to_size(yaml_get(categories, names[category]), names[category], &budget->categories[category], error);
    return sound;
}

static bool read_baseline(struct budget *budget, const struct yaml_value *root, const char *path, struct error *error) {
    const char *baseline = NULL, *tolerance = NULL, *slash = strrchr(path, '/');
    if (!yaml_to_text(yaml_get(root, "baseline"), "baseline", &baseline, error) ||
        !yaml_to_text(yaml_get(root, "tolerance"), "tolerance", &tolerance, error))
        return false;
    if (baseline) /* beside the file that names it */
        budget->baseline =
            text_format("%.*s%s", slash && *baseline != '/' ? (int)(slash + 1 - path) : 0, path, baseline);
    struct error why;
    return !tolerance || read_tolerance(budget, tolerance, &why) ||
           yaml_fail(yaml_get(root, "tolerance"), error, "%s", why.message);
}

static bool read_file(struct budget *budget, const char *path, struct error *error) {
    static const char *const keys[] = {"max_peak", "max_reserved", "baseline", "tolerance",
                                       "no_leaks", "categories",   "modules"};
    struct yaml_tree tree = {0};
    bool sound = yaml_tree_load(&tree, path, error) &&
                 yaml_check_keys(tree.root, "the budget", keys, COUNT_OF(keys), error) &&
                 has_every_value(tree.root, error) && has_every_value(yaml_get(tree.root, "categories"), error) &&
                 yaml_to_size(yaml_get(tree.root, "max_peak"), "max_peak", &budget->peak, error) &&
                 yaml_to_size(yaml_get(tree.root, "max_reserved"), "max_reserved", &budget->reserved, error) &&
                 yaml_to_boolean(yaml_get(tree.root, "no_leaks"), "no_leaks", &budget->no_leaks, error) &&
                 read_baseline(budget, tree.root, path, error) &&
                 read_categories(budget, yaml_get(tree.root, "categories"), error) &&
                 read_modules(budget, yaml_get(tree.root, "modules"), error);
    yaml_tree_clear(&tree);
    return sound;
}

static bool read_size(const struct arguments *arguments, const char *option, uint64_t *bytes, struct error *error) {
    const char *text = arguments_value(arguments, option);
    return !text || size_parse(text, bytes, error) || error_prefix(error, "--%s", option);
}

static bool checks_something(const struct budget *budget) {
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (budget->categories[category] != BUDGET_UNSET) return true;
    return budget->peak != BUDGET_UNSET || budget->reserved != BUDGET_UNSET || budget->baseline || budget->no_leaks ||
           budget->modules.count;
}

bool budget_read(struct budget *budget, const struct arguments *arguments, struct error *error) {
    const char *file = arguments_value(arguments, "budget"), *baseline = arguments_value(arguments, "baseline");
    const char *tolerance = arguments_value(arguments, "tolerance");
    *budget = (struct budget){BUDGET_UNSET, BUDGET_UNSET};
    for (enum category category = 0; category < CATEGORY_COUNT; category++) budget->categories[category] = BUDGET_UNSET;
    if ((file && !read_file(budget, file, error)) || !read_size(arguments, "max-peak", &budget->peak, error) ||
        !read_size(arguments, "max-reserved", &budget->reserved, error) ||
        (tolerance && !read_tolerance(budget, tolerance, error)))
        return false;
    if (baseline) {
        free(budget->baseline);
        budget->baseline = memory_string(baseline);
    }
    budget->no_leaks |= arguments_value(arguments, "no-leaks") != NULL;
    if (tolerance && !budget->baseline) return error_set(error, "--tolerance goes with --baseline");
    return checks_something(budget) || error_set(error, "nothing to check: give --max-peak, --max-reserved, "
                                                        "--baseline, --no-leaks or a --budget file with some in it");
}

void budget_clear(struct budget *budget) {
    array_each (module, &budget->modules) free(module->pattern);
    array_clear(&budget->modules);
    free(budget->baseline);
    budget->baseline = NULL;
}

/* A module's figures include its children's, so below a match nothing more is checked. */
bool budget_matches(const struct module_budget *budget, const char *module) {
    char *name = memory_string(module);
    bool matches = tree_matches(name, NULL, budget->pattern);
    for (char *dot; matches && (dot = strrchr(name, '.')); matches = !tree_matches(name, NULL, budget->pattern))
        *dot = 0;
    free(name);
    return matches;
}
