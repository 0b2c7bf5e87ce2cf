/* One thread's recent forward calls, kept so that a backward marker can be traced to the call that made its node. */
#pragma once

#include "formats/base/array.h"

#include <stdint.h>

struct call {
    uint64_t position;                      /* of its EVENT_CALL_ENTER: the call's identity */
    uint64_t enter_sequence, exit_sequence; /* it made the autograd nodes from the first up to the second */
    uint32_t module, stack;
    uint32_t parent_distance; /* how many places earlier its caller stands, or 0 */
    uint16_t flags;
};

#define CALL_STILL_OPEN UINT64_MAX

/* In order of entry. Zeroed is empty; release with array_clear(). */
struct call_log {
    struct call *items;
    size_t count, capacity;
};

/* A call that made no node is dropped, as no marker can name it. */
void call_log_close(struct call_log *log, size_t index, uint64_t exit_sequence);
/* The innermost call that made the node, or NULL. */
const struct call *call_log_find(const struct call_log *log, uint64_t sequence);
/* NULL for an outermost call. */
const struct call *call_log_parent(const struct call_log *log, const struct call *call);
/* Forgets calls older than `position`, and the older half of an overlong log. No call may be open. */
void call_log_prune(struct call_log *log, uint64_t position);
