/* All that depends on CPython's private layout of frames. It only reads, and only the calling thread's own frames,
 * which cannot change under it: so it needs no GIL, which the allocator's lock forbids us to take. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct running_frame {
    const void *code, *instruction;
};

enum { FRAMES_TEXT_BYTES = 1024 };

struct frame_text {
    char file[FRAMES_TEXT_BYTES], function[FRAMES_TEXT_BYTES];
    size_t file_length, function_length;
    unsigned line;
};

/* A running frame, and the fingerprint of the stack that ends in it. Its callers cannot move until it returns. */
struct frames_anchor {
    const void *frame;
    uint64_t fingerprint;
};

/* The innermost frame, or NULL, with a number that differs for stacks that differ in their `most` innermost frames.
 * The walk ends early at `outer`, which must be empty or still running. */
struct frames_anchor frames_fingerprint(const struct frames_anchor *outer, size_t most);
/* Innermost first. 0 in a thread that runs no Python. */
size_t frames_collect(struct running_frame *frames, size_t most);
/* While the frame is still running. */
void frames_describe(struct running_frame frame, struct frame_text *text);
/* With the GIL, and once: `callback` will be told of each code object just before it is freed. */
void frames_watch_code(void (*callback)(const void *code));
