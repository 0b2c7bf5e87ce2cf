/* Words and columns that reports share. */
#pragma once

#include "analyze/measure/ranks/cluster.h"
#include "analyze/replay/groups.h"
#include "analyze/report/report.h"

/* Returned by value, for use inside a call. */
struct phrase {
    char text[512];
};

/* Both keep as much as fits. */
struct phrase phrase_make(const char *format, ...) __attribute__((format(printf, 1, 2)));
void phrase_add(struct phrase *phrase, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* "iteration 2, backward of LlamaForCausalLM.lm_head", or "set-up". */
struct phrase phrase_instant(const struct process *process, const struct instant *instant);
/* " in iteration 2, ...", or nothing for a dump that tells nothing of it. */
struct phrase phrase_when(const struct process *process, const struct instant *instant);
/* "train.py:12 in main": the user's own line in the stack. */
struct phrase phrase_line(const struct process *process, uint32_t stack);
/* The same for a group, which says so if it is older than the recording. */
#define BEFORE_RECORDING "(before recording)"
struct phrase phrase_group_line(const struct process *process, const struct group *group);
/* The user's line, and a library's too where that one did the work: "train.py:9 in main (through loss.py:40 in f)". */
struct phrase phrase_place(const struct process *process, uint32_t stack);
/* "activation 3.0 GiB, parameter 1.0 GiB, optimizer 0.5 GiB": the largest few. */
struct phrase phrase_categories(const uint64_t *categories, enum unit unit);
/* "37%", or "under 1%". */
struct phrase phrase_percent(uint64_t part, uint64_t whole);
/* "The process", or in a run of several "Rank 3". */
struct phrase phrase_who(const struct process *process);
/* "exited with status 1 (ValueError)", "was killed by signal 9 (SIGKILL)" and so on. */
struct phrase phrase_ending(const struct process *process);
/* "ranks 0-3, 7" for the noun "rank", or only the numbers for NULL. It sorts them. */
struct phrase phrase_numbers(const char *noun, int *numbers, size_t count);
/* The ranks that a job of known size had and the traces lack, with their hosts, in whole sentences. */
struct phrase phrase_missing(const struct missing *missing);
/* The run's files as they would be typed in a command. */
struct phrase phrase_traces(const struct request *request);

/* What one turn of a loop is called: "evaluation_pass", "an evaluation pass", "evaluation pass" and its plural. */
struct turn_names {
    const char *key, *each, *one, *many;
};

struct turn_names phrase_turn(const struct process *process, const struct loop *loop);

/* The opening sentences of a report: the device's peak, at which `moment` stands (`reserved` is 0 if unknown);
 * what it held at any moment; and how the process ended, unless that was well. */
void say_peak(const struct request *request, const struct process *process, unsigned device,
              const struct moment *moment, uint64_t reserved, struct document *document);
void say_moment(const struct request *request, const struct scope *scope, const struct moment *moment,
                struct document *document);
void say_ending(const struct request *request, const struct process *process, const struct instant *end,
                struct document *document);
/* For each attempt of several ranks that the request allows: who failed first, where, and who followed. */
void say_first_failures(const struct request *request, struct document *document);
/* Says that the run has no `what`, a plural; or, of PyTorch's own dumps, that they cannot show any. */
void placement_say_none(const struct request *request, const char *what, struct document *document);

#define AT_OPTION                                                                                                      \
    { "at", 0, "WHEN", "The moment: peak (the default), end, oom, or seconds into the trace" }

/* The node's name, or NULL for none. */
const char *node_name(const struct process *process, uint32_t node);
/* FSDP's categories only count in a run that has them. */
bool category_applies(const struct process *process, enum category category);
/* Fills the cells of CATEGORY_COLUMNS. */
void row_categories(struct row *row, const uint64_t *categories);
/* Fills the cells of SOURCE_COLUMNS. */
void row_source_line(struct row *row, const struct process *process, uint32_t frame);
/* Only its last three: file, line and function. */
void row_frame(struct row *row, const struct process *process, uint32_t frame);

/* People see one column, and data formats three. */
#define SOURCE_COLUMNS                                                                                                 \
    {"allocated_at", COLUMN_PATH, "The innermost line of your own code", COLUMN_PEOPLE_ONLY},                          \
        {"file", COLUMN_PATH, "The file of the innermost line of your own code", COLUMN_DATA_ONLY},                    \
        {"line", COLUMN_INTEGER, "Its number", COLUMN_DATA_ONLY}, {                                                    \
        "function", COLUMN_TEXT, "Its function", COLUMN_DATA_ONLY                                                      \
    }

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
