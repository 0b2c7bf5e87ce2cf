/* The allocator's settings, and its cap, as they stood at a moment. */
#pragma once

#include "analyze/allocator/model.h"
#include "analyze/replay/survey.h"

struct in_force {
    struct allocator_settings settings; /* of no capacity */
    char text[512];                     /* the same, as in PYTORCH_ALLOC_CONF */
    uint64_t limit;                     /* the most that the allocator may reserve; 0 if no such figure is known */
    uint64_t since, until;              /* the positions of the last change, and of the next */
    const struct process *process;
    unsigned device;
    bool was_asked;     /* the allocator itself gave the settings */
    bool asked_in_vain; /* the input's text asks for expandable segments, and its own are not */
};

/* What the records say after the event at `position`, or else the facts. It needs no replay. */
struct in_force in_force_stated(const struct process *process, unsigned device, uint64_t position);
/* The same, into what was stated for another position, or is zeroed. It reads the records only after a change. */
void in_force_follow(struct in_force *stated, const struct process *process, unsigned device, uint64_t position);
/* Where the allocator was not asked, the input has only a variable's text, and a moment's segments overrule that. */
void in_force_check(struct in_force *in_force, const struct moment *moment);
/* Both. */
struct in_force in_force_after(const struct process *process, unsigned device, uint64_t position);
/* Whether the settings are known to have changed within the range. */
bool in_force_changes(const struct process *process, struct range range);
