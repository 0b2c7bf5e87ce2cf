/* The one stream that everything records, imports, rewrites and replays. Events are facts, never conclusions.
 *
 * An event's position is its index in its process's stream. Ids of strings, stacks and modules refer to that
 * process's catalog, and 0 is always "none". A field that a kind does not list is 0. Numbers here are part of the
 * trace format: add new ones, and never change one. */
#pragma once

#include "formats/event/device.h"

#include <stdbool.h>
#include <stdint.h>

enum category {
    CATEGORY_PARAMETER,
    CATEGORY_BUFFER,
    CATEGORY_GRADIENT,
    CATEGORY_OPTIMIZER,
    CATEGORY_ACTIVATION,
    CATEGORY_TEMPORARY,
    CATEGORY_INPUT,
    CATEGORY_WORKSPACE,
    CATEGORY_OTHER,
    CATEGORY_UNSHARDED_PARAMETER, /* this and those below appear only under FSDP */
    CATEGORY_UNSHARDED_GRADIENT,
    CATEGORY_ALL_GATHER,
    CATEGORY_REDUCE_SCATTER,
    CATEGORY_COUNT
};

enum phase { PHASE_SETUP, PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER, PHASE_OTHER, PHASE_COUNT };

/* Every kind has `time` and `thread`. */
enum event_kind {
    /* device, address, size (the block's), stack, stream, memory; flags MEMORY_* */
    EVENT_ALLOCATE = 1,
    /* device, address, size (0 if unknown), memory.allocated, memory.reserved; flags MEMORY_* */
    EVENT_FREE = 2,
    /* device, address: a block that was freed with MEMORY_HELD can be reused */
    EVENT_RELEASE = 3,
    /* device, address, size, stream, segment.pool; flags MEMORY_PREEXISTING, MEMORY_EXPANDABLE.
     * It comes before the allocation that needed it. Expandable ranges that touch are one segment. */
    EVENT_SEGMENT_ADD = 4,
    /* device, address, size (0 for the whole segment that starts there) */
    EVENT_SEGMENT_REMOVE = 5,
    /* device, size (the request), stack, stream, failure; flags MEMORY_TOTALS, MEMORY_DEVICE_FREE */
    EVENT_OUT_OF_MEMORY = 6,
    /* device, address (of the storage), size (bytes of the range), module, role. It lasts until the block is freed.
     * The first role for a byte wins. A size of 0 names whatever part of the block no range covers.
     * An address that is no live block is storage outside the allocator; `role.offset` tells its ranges apart. */
    EVENT_ROLE = 7,

    /* module, stack, call.sequence; flags CALL_*. A call is ENTER, INPUT..., its work, OUTPUT..., EXIT. */
    EVENT_CALL_ENTER = 8,
    /* module, call.sequence; flags CALL_FAILED */
    EVENT_CALL_EXIT = 9,
    /* device, address (of the storage), flags TENSOR_*; for an outermost call also size (the tensor's) and shape */
    EVENT_CALL_INPUT = 10,
    EVENT_CALL_OUTPUT = 11,
    /* stack. They nest, as under reentrant checkpointing. END has flags CALL_FAILED. */
    EVENT_BACKWARD_BEGIN = 12,
    EVENT_BACKWARD_END = 13,
    /* call.sequence, call.origin_thread: autograd is about to run the node that this thread made with this number */
    EVENT_BACKWARD_MARKER = 14,

    /* optimizer (an id from 1), stack, label.name (its class): one was constructed */
    EVENT_OPTIMIZER = 15,
    /* optimizer, stack. END has flags CALL_FAILED, or STEP_SKIPPED where GradScaler left the step out. */
    EVENT_STEP_BEGIN = 16,
    EVENT_STEP_END = 17,
    /* memcap.step(): an iteration ends here */
    EVENT_USER_STEP = 18,

    /* label.name, label.number (a profiled function's call count), stack; flags SPAN_* */
    EVENT_SPAN_BEGIN = 19,
    EVENT_SPAN_END = 20,
    /* module, label.name: a named state of the running call, such as FSDP's "before_pre_forward" */
    EVENT_STATE = 21,
    /* device, size (bytes of the unsharded side), module (the unit, if known), label.name ("all_gather" and so on) */
    EVENT_COLLECTIVE = 22,
    /* stage, label.number (the microbatch), label.name ("forward", "backward" and so on) */
    EVENT_MICROBATCH_BEGIN = 23,
    EVENT_MICROBATCH_END = 24,
    /* label.number (the generation): Python's cycle collector runs */
    EVENT_COLLECT_BEGIN = 25,
    EVENT_COLLECT_END = 26,
    /* size: this many events were dropped here */
    EVENT_LOST = 27,

    /* These five are only in a recording's first iterations.
     * device, address (of the storage), size (the tensor's), stack; flags SAVED_*: autograd saves a tensor */
    EVENT_SAVE = 28,
    /* device, address: since before this, but not before the last allocation, only autograd holds the block */
    EVENT_LET_GO = 29,
    /* as EVENT_SAVE: a node takes a saved tensor, or the copy that a saved-tensor hook gave it */
    EVENT_UNPACK = 30,
    /* The node that took some has returned; and then, unless the graph is retained, it drops what it saved. */
    EVENT_NODE_RETURN = 31,
    EVENT_NODE_RELEASE = 32,

    /* device, address (of a live block), module, annotation: what the block is, and whose. It gives no category.
     * A field that is 0 leaves what was known. */
    EVENT_ANNOTATION = 33,

    /* Only in keyframes: see formats/state/keyframe.h. */
    EVENT_RESTATE_COUNTERS = 64,
    EVENT_RESTATE_OPTIMIZER = 65,
    EVENT_RESTATE_DEVICE = 66,
    EVENT_RESTATE_BIRTH = 67,
    EVENT_RESTATE_CALL = 68,
    EVENT_RESTATE_RUNNING = 69,
    EVENT_RESTATE_PASS = 70,
    EVENT_RESTATE_SITES = 71,
};

enum {
    MEMORY_TOTALS = 1 << 0,      /* `allocated` and `reserved` are PyTorch's own, after the event */
    MEMORY_PREEXISTING = 1 << 1, /* it was there before recording began */
    MEMORY_HELD = 1 << 2,        /* record_stream keeps the freed block from reuse until EVENT_RELEASE */
    MEMORY_EXPANDABLE = 1 << 3,
    MEMORY_DEVICE_FREE = 1 << 4, /* `failure.device_free` is known */
};

enum {
    CALL_GRAD_ENABLED = 1 << 0,
    CALL_TRAINING = 1 << 1,       /* module.training */
    CALL_ROOT = 1 << 2,           /* the module has no registered parent */
    CALL_HAS_PARAMETERS = 1 << 3, /* the module's root has parameters */
    CALL_IN_BACKWARD = 1 << 4,    /* autograd is running on this thread, so this is a recomputation */
    CALL_FAILED = 1 << 5,         /* left by an exception */
    STEP_SKIPPED = 1 << 6,
};

enum {
    TENSOR_REQUIRES_GRAD = 1 << 0,
    TENSOR_HAS_GRAPH = 1 << 1, /* it has a grad_fn */
    TENSOR_KEYWORD = 1 << 2,   /* an input that is not itself a positional argument */
};

enum {
    SAVED_SCATTERED = 1 << 0, /* its elements have gaps between them, or repeat */
    SAVED_BROADCAST = 1 << 1, /* they repeat along its first dimension */
    SAVED_PADDED = 1 << 2,    /* its rows are padded to a multiple of SAVED_ALIGNMENT; `saved.row` is one's own bytes */
};
enum { SAVED_ALIGNMENT = 16 };

enum { SPAN_FUNCTION = 1 << 0 /* a profiled function, not memcap.span() */ };

struct event {
    uint8_t kind;
    uint8_t device;
    uint16_t flags;
    uint32_t thread; /* small and dense, from 0 */
    uint32_t stack;
    union {
        uint32_t subject;
        uint32_t module;
        uint32_t stream; /* small and dense; 0 is the default stream */
        uint32_t optimizer;
        uint32_t stage;
        uint32_t shape; /* a string: see formats/event/shape.h */
    };
    uint64_t time; /* microseconds since the trace began */
    uint64_t address;
    uint64_t size;
    union {
        uint64_t values[3];
        struct {
            uint64_t allocated, reserved, requested; /* `requested` is 0 if unknown */
        } memory;
        struct {
            uint64_t allocated, reserved, device_free; /* `device_free` as cudaMemGetInfo gives it */
        } failure;
        struct {
            uint64_t pool; /* 0 is the default pool */
        } segment;
        struct {
            uint64_t category, offset, label; /* `label` is a string, such as "weight bfloat16[2048,2048]", or 0 */
        } role;
        struct {
            uint64_t sequence, origin_thread; /* torch.autograd._get_sequence_nr(), which counts by thread */
        } call;
        struct {
            uint64_t name, number; /* `name` is a string */
        } label;
        struct {
            uint64_t row;
        } saved;
        struct {
            uint64_t shape, operation; /* strings, such as "float32[4,2048]" and "linear" */
        } annotation;
    };
};

_Static_assert(sizeof(struct event) == 64, "an event is one cache line, in the ring too");

/* What a kind of event is about. Each kind is in one group; one that this release does not know is in none. */
enum event_group {
    EVENTS_EMPTY = 1 << 0,        /* kind 0, which stands for no event */
    EVENTS_OF_LIFE = 1 << 1,      /* a block's birth or death */
    EVENTS_OF_CACHE = 1 << 2,     /* the caching allocator's segments and held blocks */
    EVENTS_OF_FAILURE = 1 << 3,   /* its refusals */
    EVENTS_DESCRIBING = 1 << 4,   /* what a live block is */
    EVENTS_OF_PASS = 1 << 5,      /* module calls and backward passes */
    EVENTS_OF_OPTIMIZER = 1 << 6, /* its construction and its steps */
    EVENTS_OF_BRACKET = 1 << 7,   /* the two ends of a span, a microbatch or a collection */
    EVENTS_OF_SAVING = 1 << 8,    /* what autograd saves */
    EVENTS_OF_PROGRESS = 1 << 9,  /* any other point in the run */
    EVENTS_RESTATING = 1 << 10,   /* only in keyframes */

    EVENTS_OF_ALLOCATOR = EVENTS_OF_LIFE | EVENTS_OF_CACHE,
    EVENTS_OF_MEMORY = EVENTS_OF_ALLOCATOR | EVENTS_OF_FAILURE | EVENTS_DESCRIBING,
};

/* What a string that an event refers to is. */
enum event_string {
    STRING_NONE,
    STRING_SHAPE,
    STRING_TENSOR_LABEL,
    STRING_CLASS,
    STRING_SPAN_NAME,
    STRING_OPERATION,
    STRING_OUR_WORD,
};

struct event_traits {
    uint16_t group;
    uint8_t closes;             /* for the end of a bracket, the kind that begins it */
    uint8_t subject, values[3]; /* enum event_string, of each field */
};

extern const struct event_traits event_traits[UINT8_MAX + 1]; /* by kind */

static inline bool event_is(const struct event *event, unsigned groups) {
    return event_traits[event->kind].group & groups;
}

const char *category_name(enum category category);
const char *phase_name(enum phase phase);

typedef uint32_t event_string_visitor(uint32_t string, enum event_string what, void *context);
/* Calls `visit` with each of the event's string ids, and stores what it returns. */
void event_map_strings(struct event *event, event_string_visitor *visit, void *context);
