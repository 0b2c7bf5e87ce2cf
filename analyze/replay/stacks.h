/* Which frames of a stack are the user's own. */
#pragma once

#include "analyze/replay/run.h"
#include "formats/event/libraries.h"

struct source_line {
    const char *file, *function; /* both NULL where there is no stack */
    uint32_t line;
};

enum file_kind stack_frame_kind(const struct process *process, uint32_t frame);
struct source_line stack_frame_line(const struct process *process, uint32_t frame);
/* The innermost frame of the user's own code; failing that, the innermost of the most telling kind. 0 for none. */
uint32_t stack_user_frame(const struct process *process, uint32_t stack);
/* The innermost frame outside PyTorch, whoever wrote it: for a model from a library, the line in that model. */
uint32_t stack_code_frame(const struct process *process, uint32_t stack);
/* The nearest of a frame's callers that is outside PyTorch, or 0. */
uint32_t stack_code_caller(const struct process *process, uint32_t frame);
/* The same for frames with the same file, function and line, whoever called them. */
uint64_t stack_line_key(const struct process *process, uint32_t frame);

/* The path as people want it: a library's from its package on, and the user's from the working directory. */
const char *stack_short_path(const struct process *process, const char *path);
/* "train.py:12 in main". The caller frees both. */
char *stack_frame_text(const struct process *process, uint32_t frame);
/* Every frame as "FILE:LINE in FUNCTION", innermost first, one a line. */
char *stack_text(const struct process *process, uint32_t stack);

/* For the run: the kind of each string that is a file's name. */
uint8_t *stacks_classify_files(const struct catalog *catalog);
