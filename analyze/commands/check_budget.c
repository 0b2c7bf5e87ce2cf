#include "analyze/commands/check_budget.h"

#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/config/key_table.h"

#include <math.h>

static const char *const measure_names[] = {"at_peak", "peak_owned", "peak_during"};

const char *measure_name(enum measure measure) { return measure_names[measure]; }

/* A bare number other than 0 could be meant as bytes, percent or a fraction, so it is refused. */
static bool read_tolerance(void *field, const struct key_given *given, struct error *error) {
    struct budget *budget = field;
    const char *text = given->value->text;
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
    return yaml_fail(given->value, error,
                     "the tolerance is a percentage such as 2%%, or a size such as 100MiB, not '%s'", text);
}

/* A file's is beside that file. */
static bool read_baseline(void *field, const struct key_given *given, struct error *error) {
    const char *path = NULL, *file = given->value->source ? given->value->source : "", *slash = strrchr(file, '/');
    if (!key_text(&path, given, error)) return false;
    free(*(char **)field);
    *(char **)field = text_format("%.*s%s", slash && *path != '/' ? (int)(slash + 1 - file) : 0, file, path);
    return true;
}

/* One size, for at_peak, or a mapping of measures. */
static bool read_module(struct budget *budget, const struct yaml_entry *entry, struct error *error) {
    const char *pattern = entry->key->text;
    uint64_t sizes[MEASURE_COUNT];
    struct key keys[MEASURE_COUNT];
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        sizes[measure] = BUDGET_UNSET;
        keys[measure] = (struct key){measure_names[measure], key_size, measure * sizeof *sizes};
    }
    struct key_table table = {keys, MEASURE_COUNT, pattern, .needs_values = true};
    if (entry->value->kind == YAML_MAPPING ? !key_table_read(&table, sizes, entry->value, error)
                                           : !yaml_to_size(entry->value, pattern, &sizes[MEASURE_AT_PEAK], error))
        return false;
    size_t before = budget->modules.count;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        if (sizes[measure] != BUDGET_UNSET)
            *array_push(&budget->modules) = (struct module_budget){memory_string(pattern), measure, sizes[measure]};
    return budget->modules.count > before || yaml_fail(entry->key, error, "%s has no budget", pattern);
}

static bool read_modules(void *field, const struct key_given *given, struct error *error) {
    if (given->value->kind != YAML_MAPPING)
        return yaml_fail(given->value, error, "modules takes a budget for each name, as in `model.layers.*: 2GiB`");
    array_each (entry, &given->value->entries) {
        if (!read_module(field, entry, error)) return false;
    }
    return true;
}

static bool read_categories(void *field, const struct key_given *given, struct error *error) {
    struct key keys[CATEGORY_COUNT];
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        keys[category] = (struct key){category_name(category), key_size, category * sizeof(uint64_t)};
    return key_table_read(&(struct key_table){keys, CATEGORY_COUNT, given->name, .needs_values = true}, field,
                          given->value, error);
}

static const struct key budget_keys[] = {
    {"max_peak", key_size, offsetof(struct budget, peak), {"max-peak"}},
    {"max_reserved", key_size, offsetof(struct budget, reserved), {"max-reserved"}},
    {"baseline", read_baseline, offsetof(struct budget, baseline), {"baseline"}},
    {"tolerance", read_tolerance, 0, {"tolerance"}},
    {"no_leaks", key_boolean, offsetof(struct budget, no_leaks), {"no-leaks"}},
    {"categories", read_categories, offsetof(struct budget, categories)},
    {"modules", read_modules, 0},
};

/* An empty value, as an unset variable leaves in a template, must not turn a check off. */
static const struct key_table budget_table = {budget_keys, COUNT_OF(budget_keys), "the budget", .needs_values = true};

static bool checks_something(const struct budget *budget) {
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (budget->categories[category] != BUDGET_UNSET) return true;
    return budget->peak != BUDGET_UNSET || budget->reserved != BUDGET_UNSET || budget->baseline || budget->no_leaks ||
           budget->modules.count;
}

bool budget_read(struct budget *budget, const struct arguments *arguments, struct error *error) {
    const char *path = arguments_value(arguments, "budget");
    *budget = (struct budget){BUDGET_UNSET, BUDGET_UNSET};
    for (enum category category = 0; category < CATEGORY_COUNT; category++) budget->categories[category] = BUDGET_UNSET;
    struct yaml_tree file = {0};
    bool read =
        !path || (yaml_tree_load(&file, path, error) && key_table_read(&budget_table, budget, file.root, error));
    yaml_tree_clear(&file);
    if (!read || !key_table_read_flags(&budget_table, budget, arguments, error)) return false;
    if (arguments_value(arguments, "tolerance") && !budget->baseline)
        return error_set(error, "--tolerance goes with --baseline");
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
bool budget_matches(const struct module_budget *budget, const struct tree *tree, uint32_t node) {
    const struct node *nodes = tree->nodes.items;
    bool matches = tree_matches(nodes[node].name, nodes[node].class_name, budget->pattern);
    while (matches && (node = nodes[node].parent))
        matches = !tree_matches(nodes[node].name, nodes[node].class_name, budget->pattern);
    return matches;
}
