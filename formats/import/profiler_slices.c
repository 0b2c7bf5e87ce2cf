#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/base/words.h"
#include "formats/import/profiler_import.h"

#include <stdio.h>

enum { THREAD_BITS = 12, MOST_THREADS = 256 };

/* PyTorch's own, whose call is no pass of a model. A profile does not say which other modules lack parameters. */
static const char losses[] =
    " BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss GaussianNLLLoss HingeEmbeddingLoss"
    " HuberLoss KLDivLoss L1Loss MSELoss MarginRankingLoss MultiLabelMarginLoss MultiLabelSoftMarginLoss"
    " MultiMarginLoss NLLLoss PoissonNLLLoss SmoothL1Loss SoftMarginLoss TripletMarginLoss ";

static const char *name_of(const struct profiler_import *import, const struct profiler_row *row) {
    return catalog_string(&import->rows->words, row->name);
}

static void set_time(struct profiler_import *import, int64_t time) {
    if (time > import->first_time)
        import->inference.time = MAXIMUM(import->inference.time, (uint64_t)(time - import->first_time) / 1000);
}

/* "path/file.py(12): function", of `size` bytes. */
static uint32_t add_frame(struct profiler_import *import, uint32_t caller, const char *text, size_t size) {
    char *file = memory_copy(text, size + 1);
    file[size] = 0;
    char *function = strstr(file, "): "), *line = function ? memrchr(file, '(', (size_t)(function - file)) : NULL;
    if (line) {
        *line = 0;
        struct frame frame = {caller, catalog_intern_string(import->catalog, file), 0,
                              (uint32_t)strtoul(line + 1, NULL, 10)};
        frame.function = catalog_intern_string(import->catalog, function + 3);
        caller = catalog_intern_frame(import->catalog, frame);
    }
    free(file);
    return caller;
}

/* Older releases give each operator its stack as one text, innermost first. */
static uint32_t read_call_stack(struct profiler_import *import, uint32_t word) {
    uint32_t stack = (uint32_t)map_get(&import->call_stacks, word);
    if (stack) return stack;
    const char *text = catalog_string(&import->rows->words, word);
    for (size_t end = strlen(text); end;) {
        const char *separator = memrchr(text, ';', end), *start = separator ? separator + 1 : text;
        stack = add_frame(import, stack, start, (size_t)(text + end - start));
        end = separator ? (size_t)(separator - text) : 0;
    }
    if (stack) map_put(&import->call_stacks, word, stack);
    return stack;
}

/* "nn.Module: Linear_3" is the fourth Linear that ran. It belongs to whichever module called it first. */
static uint32_t module_of(struct profiler_import *import, const struct profiler_row *row, uint32_t caller) {
    uint32_t module = (uint32_t)map_get(&import->module_ids, row->name);
    if (module) return module;
    char *name = memory_string(name_of(import, row) + strlen("nn.Module: ")), *number = strrchr(name, '_');
    struct module_definition definition = {caller, caller ? catalog_intern_string(import->catalog, name) : 0};
    if (number && number[1] && !number[1 + strspn(number + 1, "0123456789")]) *number = 0;
    definition.class_name = catalog_intern_string(import->catalog, name);
    free(name);
    if ((module = catalog_add_module(import->catalog, definition))) map_put(&import->module_ids, row->name, module);
    return module;
}

static uint16_t training_flags(const struct profiler_import *import) {
    return import->makers.count > 1 || import->has_backward ? CALL_GRAD_ENABLED | CALL_TRAINING : 0;
}

static void leave_unnamed_call(struct profiler_import *import) {
    if (!import->in_unnamed_call) return;
    uint32_t thread = import->inference.thread;
    import->inference.thread = import->in_unnamed_call - 1;
    import->in_unnamed_call = 0;
    inference_emit(&import->inference, (struct event){.kind = EVENT_CALL_EXIT, .call.sequence = import->sequence});
    import->inference.thread = thread;
}

/* The profiler shows autograd's nodes, and not the pass: it is over when other work begins while none runs. */
static void end_idle_backward(struct profiler_import *import) {
    if (!import->open_nodes) inference_end_backward(&import->inference);
}

static void enter_module(struct profiler_import *import, struct profiler_thread *thread, struct profiler_slice *slice) {
    slice->module = module_of(import, &slice->row, slice->module);
    const struct module_definition *definition = catalog_module(import->catalog, slice->module);
    if (!thread->calls++) {
        end_idle_backward(import);
        const char *class_name = catalog_string(import->catalog, definition->class_name);
        thread->call_flags = training_flags(import) | (word_is_among(class_name, losses) ? 0 : CALL_HAS_PARAMETERS);
        if (thread->nodes)
            thread->call_flags |= CALL_IN_BACKWARD;
        else if (map_get(&import->calls_without_graph, slice->row.order))
            thread->call_flags &= CALL_HAS_PARAMETERS;
        if (thread->call_flags & CALL_HAS_PARAMETERS) inference_inputs(&import->inference);
    }
    inference_emit(&import->inference,
                   (struct event){.kind = EVENT_CALL_ENTER,
                                  .module = slice->module,
                                  .stack = slice->stack,
                                  .flags = thread->call_flags | (definition->parent ? 0 : CALL_ROOT),
                                  .call.sequence = import->sequence});
}

/* Operators that make no node share the number of the next that does, so the last one with a number made it. */
static bool makes_node(const struct profiler_import *import, const struct profiler_row *row) {
    uint64_t maker = map_get(&import->makers, row->sequence);
    return !maker ||
           (maker == row->order + 1 && (import->makers.count == 1 || map_get(&import->makers, row->sequence + 1)));
}

static void run_operator(struct profiler_import *import, const struct profiler_thread *thread,
                         const struct profiler_slice *slice) {
    if (!(slice->row.flags & PROFILER_SEQUENCED) || thread->nodes) return;
    end_idle_backward(import);
    if (import->sequences.count >= PROFILER_MOST_SEQUENCES) map_empty(&import->sequences);
    map_put(&import->sequences, slice->row.sequence,
            (import->sequence++ << THREAD_BITS | import->inference.thread) + 1);
    if (import->has_modules || import->in_unnamed_call || import->inference.in_backward || import->open_steps ||
        import->clearing || !makes_node(import, &slice->row))
        return;
    /* With no module events, a forward pass is one call of no module, from the first operator that builds a graph. */
    inference_inputs(&import->inference);
    import->in_unnamed_call = import->inference.thread + 1;
    inference_emit(&import->inference,
                   (struct event){.kind = EVENT_CALL_ENTER,
                                  .stack = slice->stack,
                                  .call.sequence = import->sequence - 1,
                                  .flags = training_flags(import) | CALL_HAS_PARAMETERS | CALL_ROOT});
}

static void run_node(struct profiler_import *import, struct profiler_thread *thread,
                     const struct profiler_slice *slice) {
    leave_unnamed_call(import);
    inference_begin_backward(&import->inference, slice->stack);
    import->open_nodes++;
    if (thread->nodes++ || !(slice->row.flags & PROFILER_SEQUENCED) || !import->has_modules) return;
    uint64_t ours = map_get(&import->sequences, slice->row.sequence);
    if (!ours--) return;
    inference_emit(&import->inference, (struct event){.kind = EVENT_BACKWARD_MARKER,
                                                      .call = {ours >> THREAD_BITS, ours & ((1 << THREAD_BITS) - 1)}});
}

static void annotate(struct profiler_import *import, const struct profiler_slice *slice, bool starts) {
    const char *name = name_of(import, &slice->row);
    struct inference *inference = &import->inference;
    uint32_t optimizer = inference_optimizer(inference, name);
    bool clears = text_starts_with(name, "Optimizer.zero_grad#"), counts = text_starts_with(name, "ProfilerStep#");
    if (optimizer || clears || counts) {
        end_idle_backward(import);
        leave_unnamed_call(import);
    }
    if (clears) {
        import->clearing += starts ? 1 : -1;
    } else if (optimizer) {
        import->open_steps += starts ? 1 : -1;
        if (starts) inference_begin_step(inference, optimizer, slice->stack);
        if (!import->open_steps) inference_end_step(inference);
    } else if (!counts) {
        inference_emit(inference, (struct event){.kind = starts ? EVENT_SPAN_BEGIN : EVENT_SPAN_END,
                                                 .stack = slice->stack,
                                                 .label.name = catalog_intern_string(import->catalog, name)});
    } else if (!starts && !import->has_steps && !inference->failed) {
        inference_emit(inference, (struct event){.kind = EVENT_USER_STEP});
    }
}

static void open_slice(struct profiler_import *import, struct profiler_thread *thread, const struct profiler_row *row) {
    if (thread->open.count >= LIMIT_NESTING) return;
    struct profiler_slice slice = thread->open.count ? *array_last(&thread->open) : (struct profiler_slice){0};
    slice.row = *row;
    const char *name = name_of(import, row);
    if (row->call_stack) slice.stack = read_call_stack(import, row->call_stack);
    if (row->kind == PROFILER_FUNCTION) slice.stack = add_frame(import, slice.stack, name, strlen(name));
    if (row->kind == PROFILER_MODULE) enter_module(import, thread, &slice);
    if (row->kind == PROFILER_ANNOTATION) annotate(import, &slice, true);
    if (row->kind == PROFILER_OPERATOR) run_operator(import, thread, &slice);
    if (row->kind == PROFILER_NODE) run_node(import, thread, &slice);
    *array_push(&thread->open) = slice;
    import->next_end = MINIMUM(import->next_end, row->end);
}

static void close_slice(struct profiler_import *import, struct profiler_thread *thread, size_t index) {
    struct profiler_slice slice = thread->open.items[index];
    array_remove(&thread->open, index, 1);
    import->inference.thread = (uint32_t)(thread - import->threads.items);
    set_time(import, slice.row.end);
    if (slice.row.kind == PROFILER_MODULE) {
        thread->calls--;
        inference_emit(&import->inference, (struct event){.kind = EVENT_CALL_EXIT,
                                                          .module = slice.module,
                                                          .call.sequence = import->sequence,
                                                          .flags = import->inference.failed ? CALL_FAILED : 0});
    } else if (slice.row.kind == PROFILER_ANNOTATION) {
        annotate(import, &slice, false);
    } else if (slice.row.kind == PROFILER_NODE) {
        thread->nodes--;
        import->open_nodes--;
    }
}

/* Slices of one thread need not nest: an annotation begins inside __enter__, and ends inside __exit__. */
static void close_before(struct profiler_import *import, int64_t time) {
    while (import->next_end < time) {
        struct profiler_thread *owner = NULL;
        size_t index = 0;
        import->next_end = INT64_MAX;
        array_each (thread, &import->threads) {
            for (size_t i = 0; i < thread->open.count; i++) {
                if (thread->open.items[i].row.end > import->next_end) continue;
                import->next_end = thread->open.items[i].row.end;
                owner = thread;
                index = i;
            }
        }
        if (owner && import->next_end < time) close_slice(import, owner, index);
    }
}

static struct profiler_thread *thread_of(struct profiler_import *import, uint32_t word) {
    uint64_t place = map_get(&import->thread_ids, word);
    if (!place) {
        if (import->threads.count < MOST_THREADS) array_resize(&import->threads, import->threads.count + 1);
        map_put(&import->thread_ids, word, place = import->threads.count);
    }
    import->inference.thread = (uint32_t)place - 1;
    return &import->threads.items[place - 1];
}

void profiler_write_row(struct profiler_import *import, const struct profiler_row *row) {
    /* Memory that moves just as a slice ends is inside it, but a slice that begins then is not. */
    close_before(import, row->time + (row->kind >= PROFILER_FUNCTION));
    struct profiler_thread *thread = thread_of(import, row->thread);
    set_time(import, row->time);
    if (row->kind >= PROFILER_FUNCTION) {
        open_slice(import, thread, row);
        return;
    }
    if (!thread->nodes && row->bytes > 0 && (row->device != DEVICE_CPU || !import->rows->accelerator) &&
        import->inference.thread != import->inference.backward_thread)
        end_idle_backward(import);
    profiler_write_memory(import, *row, thread->open.count ? array_last(&thread->open)->stack : 0);
}

void profiler_finish_slices(struct profiler_import *import) {
    if (import->stream) {
        close_before(import, INT64_MAX);
        if (!import->inference.failed) leave_unnamed_call(import);
        inference_end_backward(&import->inference);
    }
    array_each (thread, &import->threads) array_clear(&thread->open);
    array_clear(&import->threads);
    map_clear(&import->thread_ids);
    map_clear(&import->module_ids);
    map_clear(&import->call_stacks);
    map_clear(&import->sequences);
}
