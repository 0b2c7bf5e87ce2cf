/* What `check` holds a run to: from a YAML file, and from options, which override it. */
#pragma once

#include "analyze/replay/tree.h"
#include "formats/cli/arguments.h"
#include "formats/event/event.h"

enum measure { MEASURE_AT_PEAK, MEASURE_PEAK_OWNED, MEASURE_PEAK_DURING, MEASURE_COUNT };

#define BUDGET_UNSET UINT64_MAX

struct module_budget {
    char *pattern; /* for tree_matches() */
    enum measure measure;
    uint64_t bytes;
};

struct budget {
    uint64_t peak, reserved, categories[CATEGORY_COUNT]; /* or BUDGET_UNSET */
    char *baseline;                                      /* a path, or NULL */
    double tolerance_percent;
    uint64_t tolerance_bytes;
    bool no_leaks;
    ARRAY(struct module_budget) modules;
};

/* Fails if nothing is to be checked. Clear the budget after a failure too. */
bool budget_read(struct budget *budget, const struct arguments *arguments, struct error *error);
void budget_clear(struct budget *budget);

/* As the `modules` report's column. */
const char *measure_name(enum measure measure);
bool budget_matches(const struct module_budget *budget, const struct tree *tree, uint32_t node);
