/* What a dump's stack says of the moment: the phase, the running modules, and what the memory is for. */
#pragma once

#include "formats/event/event.h"
#include "formats/event/libraries.h"

/* The file of a frame that stands for autograd's own work. */
#define PLACE_AUTOGRAD_FILE "torch/autograd/<engine>"

enum { PLACE_HINT_NATIVE = 1 << 0, PLACE_HINT_BACKWARD = 1 << 1, PLACE_HINT_WORKSPACE = 1 << 2 };

/* Makes a stack of a dump's Python frames, and hints of its C++ ones. Start it zeroed, but for `catalog`. */
struct stack_builder {
    struct catalog *catalog;
    uint32_t stack;
    uint8_t hints;
    uint8_t first_device; /* of the accelerator whose own code a frame is in, unless that is CUDA; or 0 */
    const char *node;     /* the name of an autograd node's frame */
};

/* Outermost first. The texts must last until stack_builder_finish(). */
void stack_builder_add(struct stack_builder *builder, const char *file, const char *function, uint32_t line);
/* A stack with no Python in it is one frame that names autograd's node, or else 0. */
uint32_t stack_builder_finish(struct stack_builder *builder);

enum place_phase { PLACE_UNKNOWN, PLACE_OUTSIDE, PLACE_FORWARD, PLACE_BACKWARD, PLACE_OPTIMIZER };

struct place {
    uint32_t module, root; /* the innermost and the outermost whose `forward` is on the stack */
    uint32_t root_line;    /* how far the root's `forward` has come */
    uint32_t closure_call; /* the frame from which an optimizer's step called the closure that this is in; or 0 */
    uint8_t phase;
    uint8_t category; /* CATEGORY_COUNT where the stack alone cannot tell */
    bool clears_gradients, unscales;
    bool may_be_data;    /* a parameter only by a constructor that no other called, which may be a data set's */
    bool calls_backward; /* it is the thread that asked for the backward pass, before any node runs */
};

#define PLACE_NOWHERE ((struct place){.category = CATEGORY_COUNT})

struct inferred_module {
    uint32_t stack; /* where it is called */
    bool has_parameters;
};

/* Start it zeroed, but for the first two. */
struct places {
    struct catalog *catalog;
    bool infers_modules;
    struct file_classifier files;
    ARRAY(struct place) known;             /* by stack */
    ARRAY(struct inferred_module) modules; /* by id */
    struct map modules_by_call, modules_by_line, module_files;
    struct map closures, models; /* of functions: see learn_frames() */
};

void places_clear(struct places *places);
/* Adds to the catalog any module that it meets. Ask about forward passes before their recomputations. */
struct place places_find(struct places *places, uint32_t stack);
