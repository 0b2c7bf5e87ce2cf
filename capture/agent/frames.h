/* All that depends on CPython's private layout of frames. It only reads, and only the calling thread's own frames,
 * which cannot change under it: so it needs no GIL, which the allocator's lock forbids us to take. */
#pragma once

#include <stddef.h>

struct running_frame {
    const void *code, *instruction;
};

enum { FRAMES_TEXT_BYTES = 1024 };

struct frame_text {
    char file[FRAMES_TEXT_BYTES], function[FRAMES_TEXT_BYTES];
    size_t file_length, function_length;
    unsigned line;
};

/* Innermost first. 0 in a thread that runs no Python. */
size_t frames_collect(struct running_frame *frames, size_t most);
/* While the frame is still running. */
void frames_describe(struct running_frame frame, struct frame_text *text);
/* With the GIL, and once: `callback` will be told of each code object just before it is freed. */
void frames_watch_code(void (*callback)(const void *code));
