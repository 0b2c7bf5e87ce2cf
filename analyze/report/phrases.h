/* Words and columns that reports share. */
#pragma once

#include "analyze/replay/groups.h"
#include "analyze/report/report.h"

/* Returned by value, for use inside a call. */
struct phrase {
    char text[512];
};

/* "iteration 2, backward of LlamaForCausalLM.lm_head", or "set-up". */
struct phrase phrase_instant(const struct process *process, const struct instant *instant);
/* "train.py:12 in main": the user's own line in the stack. */
struct phrase phrase_line(const struct process *process, uint32_t stack);
/* The same for a group, which says so if it is older than the recording. */
struct phrase phrase_group_line(const struct process *process, const struct group *group);
/* "exited with status 1 (ValueError)", "was killed by signal 9 (SIGKILL)" and so on. */
struct phrase phrase_ending(const struct process *process);
/* "0-3, 7", from rising numbers. */
struct phrase phrase_numbers(const int *numbers, size_t count);
/* The run's files as they would be typed in a command. */
struct phrase phrase_traces(const struct request *request);

/* The opening sentences of a report: the device's peak, at which `moment` stands (`reserved` is 0 if unknown);
 * what it held at any moment; and how the process ended, unless that was well. */
void say_peak(const struct request *request, const struct process *process, unsigned device,
              const struct moment *moment, uint64_t reserved, struct document *document);
void say_moment(const struct request *request, const struct scope *scope, const struct moment *moment,
                struct document *document);
void say_ending(const struct request *request, const struct process *process, const struct instant *end,
                struct document *document);

#define AT_OPTION                                                                                                      \
    { "at", 0, "WHEN", "The moment: peak (the default), end, oom, or seconds into the trace" }

/* The node's name, or NULL for none. */
const char *node_name(const struct process *process, uint32_t node);
/* FSDP's categories only count in a run that has them. */
bool category_applies(const struct process *process, enum category category);
/* Fills the cells of CATEGORY_COLUMNS. */
void row_categories(struct row *row, const uint64_t *categories);

#define CATEGORY_COLUMN(name, about)                                                                                   \
    { name, COLUMN_BYTES, about, COLUMN_HIDE_EMPTY | COLUMN_MINOR }
#define CATEGORY_COLUMNS                                                                                               \
    CATEGORY_COLUMN("parameter", "Parameters; under FSDP, their shards"),                                              \
        CATEGORY_COLUMN("buffer", "Registered buffers"),                                                               \
        CATEGORY_COLUMN("gradient", "Parameters' gradients, and DDP's buckets"),                                       \
        CATEGORY_COLUMN("optimizer", "Optimizer state"),                                                               \
        CATEGORY_COLUMN("activation", "Born in a forward pass or recomputation, and live at its end"),                 \
        CATEGORY_COLUMN("temporary", "Anything else born in a pass or an optimizer step"),                             \
        CATEGORY_COLUMN("input", "Born outside the model, and passed to it"),                                          \
        CATEGORY_COLUMN("workspace", "Scratch that a library keeps, such as cuBLAS's"),                                \
        CATEGORY_COLUMN("other", "Born outside any pass or step, with no known role"),                                 \
        CATEGORY_COLUMN("unsharded_parameter", "FSDP: gathered parameters"),                                           \
        CATEGORY_COLUMN("unsharded_gradient", "FSDP: gradients not yet scattered"),                                    \
        CATEGORY_COLUMN("all_gather", "FSDP: all-gather buffers"),                                                     \
        CATEGORY_COLUMN("reduce_scatter", "FSDP: reduce-scatter buffers")
