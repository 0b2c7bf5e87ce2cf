/* The part of a run that a figure is about. */
#pragma once

#include "analyze/replay/origin.h"
#include "analyze/replay/survey.h"

enum { ANY = -1 };

/* One device of one process, under a request's filters. */
struct scope {
    const struct process *process;
    unsigned device;
    struct origin origin;
    uint32_t root;                      /* NODE_NONE for everything */
    struct range range;                 /* the whole run, or the chosen iterations */
    const struct survey *survey;        /* of that range */
    const struct device_survey *levels; /* the survey's, for this device */
    struct survey *own_survey;
};

struct process_list {
    struct process **items;
    size_t count, capacity;
};

/* `device` may be ANY, for a row about the whole process. */
struct origin process_origin(const struct process *process, int device);
void scope_clear(struct scope *scope);
/* Whether nothing casts doubt on the device's totals. */
bool scope_is_exact(const struct scope *scope);
