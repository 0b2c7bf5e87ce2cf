#include "analyze/findings/out_of_memory.h"

#include "analyze/findings/internal.h"
#include "analyze/replay/stacks.h"

enum { FAILURES_IN_FINDINGS = 3 };

static int64_t cached_of(const struct diagnosis *diagnosis) {
    return diagnosis->reserved - (int64_t)MINIMUM(diagnosis->allocated, (uint64_t)diagnosis->reserved);
}

/* Some fragments are always there, so a run that is filling up often ends on one. */
static bool is_last_straw(const struct diagnosis *diagnosis) {
    return diagnosis->verdict == VERDICT_FRAGMENTATION && cached_of(diagnosis) < diagnosis->reserved / 16;
}

char *diagnosis_title(const struct diagnosis *diagnosis, enum unit unit) {
    static const char *const reasons[] = {
        [VERDICT_LIVE] = "the live tensors did not fit",
        [VERDICT_FRAGMENTATION] = "fragmentation left no piece large enough",
        [VERDICT_OUTSIDE] = "memory outside PyTorch's allocator took the room",
        [VERDICT_LIMIT] = "a cap on this process's memory stopped it",
        [VERDICT_POOL] = "a private pool held the room",
    };
    return text_format(
        "Out of memory on %s, asking for %s%s: %s%s", device_name(diagnosis->failure->event.device),
        size_text(diagnosis->requested, unit).text, diagnosis->outcome == OUTCOME_CAUGHT ? " (caught)" : "",
        is_last_straw(diagnosis) ? "the live tensors all but filled it, and " : "", reasons[diagnosis->verdict]);
}

static struct size_text size_of(int64_t bytes, enum unit unit) { return size_text((uint64_t)MAXIMUM(bytes, 0), unit); }

static void put_accounts(struct buffer *text, const struct diagnosis *diagnosis, enum unit unit) {
    if (diagnosis->capacity >= 0)
        buffer_print(text, "Of the %s's %s, tensors",
                     device_is_accelerator(diagnosis->failure->event.device) ? "device" : "host",
                     size_of(diagnosis->capacity, unit).text);
    else
        buffer_print(text, "Tensors");
    buffer_print(text, " held %s", size_text(diagnosis->allocated, unit).text);
    if (diagnosis->reserved >= 0)
        buffer_print(text, ", the allocator's cache %s", size_of(cached_of(diagnosis), unit).text);
    if (diagnosis->outside > 0) buffer_print(text, ", things outside it %s", size_of(diagnosis->outside, unit).text);
    if (diagnosis->device_free >= 0)
        buffer_print(text, ", and %s was free", size_of(diagnosis->device_free, unit).text);
    buffer_print(text, ".");
}

static void put_cap(struct buffer *text, const struct diagnosis *diagnosis, enum unit unit) {
    const struct in_force *in_force = &diagnosis->in_force;
    if (in_force->limit)
        buffer_print(text,
                     " The allocator was capped at %s, by set_per_process_memory_fraction() or the "
                     "per_process_memory_fraction setting.",
                     size_text(in_force->limit, unit).text);
    else if (in_force->settings.fraction < 1)
        buffer_print(text, " The setting per_process_memory_fraction capped the allocator at %g%% of the device.",
                     100 * in_force->settings.fraction);
    else
        buffer_print(text, " The device had room for it, so a cap such as set_per_process_memory_fraction()'s is "
                           "inferred; this input does not record one.");
}

static void put_fragments(struct buffer *text, const struct diagnosis *diagnosis, enum unit unit) {
    bool cache_alone = (uint64_t)cached_of(diagnosis) >= diagnosis->requested;
    buffer_print(text, " The cache%s held enough", cache_alone ? "" : " and the free memory together");
    if (diagnosis->largest_free < 0)
        buffer_print(text, ", but in no one piece; this input has no segments to show them.");
    else if ((uint64_t)diagnosis->largest_free < diagnosis->requested)
        buffer_print(text, ", but the largest free block was %s.", size_of(diagnosis->largest_free, unit).text);
    else if ((uint64_t)diagnosis->usable_free < diagnosis->requested)
        buffer_print(text,
                     ", but its free block of %s belongs to another stream or pool; this request's largest was %s.",
                     size_of(diagnosis->largest_free, unit).text, size_of(diagnosis->usable_free, unit).text);
    else
        buffer_print(text, ", in a free block of %s that the allocator would not use, as under max_split_size_mb.",
                     size_of(diagnosis->usable_free, unit).text);
}

static void put_outsiders(struct buffer *text, const struct diagnosis *diagnosis, enum unit unit) {
    if (diagnosis->outside < 0) {
        buffer_print(text, " At another time the allocator held more than there was room for now, so something "
                           "outside it is inferred to have taken the difference.");
        return;
    }
    if (diagnosis->others < 0) {
        buffer_print(text, " That is the CUDA context, libraries such as NCCL, or other processes; NVML was not "
                           "there to say which.");
        return;
    }
    int64_t others = MINIMUM(diagnosis->others, diagnosis->outside);
    if (others) buffer_print(text, " Other processes held %s", size_of(others, unit).text);
    const char *next = others ? diagnosis->reading.others : "";
    for (bool first = true; *next; first = false) {
        char *end;
        long pid = strtol(next, &end, 10);
        long long bytes = *end == ':' ? strtoll(end + 1, &end, 10) : 0;
        buffer_print(text, "%spid %ld: %s%s", first ? " (" : ", ", pid, size_of(bytes, unit).text,
                     *end == ',' && end[1] ? "" : ")");
        next = *end == ',' ? end + 1 : "";
    }
    if (others) buffer_print(text, ".");
    if (diagnosis->outside > others)
        buffer_print(text,
                     " %s is this process's CUDA context and libraries such as NCCL, or a process that NVML "
                     "cannot see from here.",
                     size_of(diagnosis->outside - others, unit).text);
}

static bool is_first_step(const struct diagnosis *diagnosis) {
    return diagnosis->failure->instant.context.iteration == 1;
}

static void put_still_to_come(struct buffer *text, const struct rest_of_run *rest, enum unit unit) {
    const char *joint = " Still to come: ";
    if (rest->layers) {
        buffer_print(text, "%s%u layer%s, keeping %s more if like the earlier ones", joint, rest->layers,
                     text_plural(rest->layers), size_text(rest->activations, unit).text);
        joint = "; ";
    }
    if (rest->gradients) {
        buffer_print(text, "%s%s of gradients", joint, size_text(rest->gradients, unit).text);
        joint = "; ";
    }
    if (rest->state) buffer_print(text, "%s%s of optimizer state", joint, size_text(rest->state, unit).text);
    if (rest->layers || rest->gradients || rest->state) buffer_print(text, ".");
}

/* What one request lacked is not what the run lacks, so it is given only where nothing larger is known. */
static void put_need(struct buffer *text, const struct diagnosis *diagnosis, enum unit unit) {
    const struct rest_of_run *rest = &diagnosis->rest;
    int64_t room = diagnosis_room(diagnosis);
    bool knows_more =
        rest->needed > diagnosis->allocated + diagnosis->requested && (rest->layers || rest->knows_optimizer);
    put_still_to_come(text, rest, unit);
    if (knows_more) buffer_print(text, " The run needs at least %s", size_text(rest->needed, unit).text);
    if (knows_more && room >= 0 && (int64_t)rest->needed - room > MAXIMUM(diagnosis->shortfall, 0)) {
        buffer_print(text, ", which is %s more than there was room for.",
                     size_of((int64_t)rest->needed - room, unit).text);
    } else if (diagnosis->shortfall >= 0) {
        buffer_print(text, "%s This one request lacked %s", knows_more ? "." : "",
                     size_of(diagnosis->shortfall, unit).text);
        if (diagnosis->needed > 0 && (uint64_t)diagnosis->needed / 11 * 10 > diagnosis->requested)
            buffer_print(text, ", as the allocator asks the device for %s", size_of(diagnosis->needed, unit).text);
        buffer_print(text, "; how much more the rest of the %s needs is unknown.",
                     diagnosis->failure->instant.context.iteration > 1 ? "step" : "run");
    } else if (knows_more) {
        buffer_print(text, ".");
    }
    const struct context *context = &diagnosis->failure->instant.context;
    if (is_first_step(diagnosis) && !rest->knows_optimizer && rest->parameters && !context->evaluating &&
        context->phase != PHASE_OPTIMIZER)
        buffer_print(text,
                     " No step had finished: if all %s of parameters are trained, their gradients come to as much "
                     "again, and Adam's state to twice that.",
                     size_text(rest->parameters, unit).text);
}

char *diagnosis_evidence(const struct diagnosis *diagnosis, enum unit unit) {
    struct buffer text = {0};
    put_accounts(&text, diagnosis, unit);
    if (diagnosis->recoverable) put_outsiders(&text, diagnosis, unit);
    if (diagnosis->capped || diagnosis->verdict == VERDICT_LIMIT) put_cap(&text, diagnosis, unit);
    if (diagnosis->verdict == VERDICT_LIVE && (diagnosis->capped || diagnosis->recoverable))
        buffer_print(&text, " It would not have fitted without that either.");
    if (diagnosis->verdict == VERDICT_FRAGMENTATION) put_fragments(&text, diagnosis, unit);
    if (diagnosis->pooled)
        buffer_print(&text,
                     " Private pools, such as CUDA graphs', held %s, of which %s was in no tensor and serves no "
                     "request from outside them.",
                     size_text(diagnosis->pooled, unit).text, size_text(diagnosis->pooled_free, unit).text);
    put_need(&text, diagnosis, unit);
    return buffer_text(&text);
}

static const char *cure_for_fragments(const struct diagnosis *diagnosis) {
    bool can_expand = device_is_cuda(diagnosis->failure->event.device) && !diagnosis->in_force.settings.expandable;
    if (is_last_straw(diagnosis))
        return can_expand ? "The cache is small, so the cure is to hold less; "
                            "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` would gain only a little."
                          : "The cache is small, so the cure is to hold less.";
    if (can_expand)
        return "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` before Python starts, or free the blocks that "
               "pin the segments sooner; `empty_cache()` cannot return a pinned segment.";
    return diagnosis->in_force.settings.expandable
               ? "Expandable segments are on already. Free the blocks that pin the pages sooner, or allocate what "
                 "lives long before what does not."
               : "Free the blocks that pin the segments sooner, or allocate what lives long before what does not.";
}

/* What no batch size changes: the weights, their gradients and the optimizer's state, made or still to come. */
static bool weights_fill_it(const struct diagnosis *diagnosis) {
    const uint64_t *held = diagnosis->moment->devices[diagnosis->failure->event.device].categories;
    int64_t room = diagnosis_room(diagnosis);
    return room >= 0 && held[CATEGORY_PARAMETER] + held[CATEGORY_GRADIENT] + held[CATEGORY_OPTIMIZER] +
                                diagnosis->rest.gradients + diagnosis->rest.state >
                            (uint64_t)room;
}

char *diagnosis_change(const struct diagnosis *diagnosis) {
    if (diagnosis->verdict == VERDICT_OUTSIDE && !device_is_cuda(diagnosis->failure->event.device))
        return memory_string("Look for other processes on the device, and for another library in this one.");
    if (diagnosis->verdict == VERDICT_OUTSIDE)
        return memory_string(diagnosis->others > (int64_t)diagnosis->recoverable / 2
                                 ? "Stop the other processes, or choose a free device with CUDA_VISIBLE_DEVICES."
                                 : "Check `nvidia-smi` for other processes, and look in this one for another library "
                                   "that takes device memory (TensorFlow, JAX, CuPy), or many NCCL process groups.");
    if (diagnosis->verdict == VERDICT_LIMIT)
        return text_format(
            "Raise or remove the cap: look for `set_per_process_memory_fraction` in the program, and for "
            "`per_process_memory_fraction` in PYTORCH_ALLOC_CONF and PYTORCH_CUDA_ALLOC_CONF.%s",
            diagnosis->device_free >= 0 && diagnosis->device_free < diagnosis->needed
                ? " What is held outside the allocator has to go too."
                : "");
    if (diagnosis->verdict == VERDICT_POOL)
        return memory_string("Let graphs share one pool (`torch.cuda.graph(graph, pool=other.pool())`), or delete the "
                             "graphs and pools that are no longer used.");
    if (diagnosis->verdict == VERDICT_FRAGMENTATION) return memory_string(cure_for_fragments(diagnosis));
    if (diagnosis->capacity > 0 && diagnosis->requested > (uint64_t)diagnosis->capacity)
        return memory_string("This one tensor is larger than all the memory there is: check its shape for an "
                             "unintended broadcast, or compute it in chunks.");
    if (weights_fill_it(diagnosis))
        return memory_string(
            "No batch size would fit, as the parameters, gradients and optimizer state alone need "
            "more: shard them, train fewer parameters, or use a lower precision or a lighter optimizer.");
    if (!diagnosis->failure->instant.context.iteration && diagnosis->rest.parameters)
        return memory_string("No model had run yet, so make less in set-up: load weights in a lower precision or "
                             "sharded, and keep data off the device.");
    return memory_string("Hold less at once, with a smaller batch, activation checkpointing, a lower precision or "
                         "sharding.");
}

void advise_failures(struct adviser *adviser) {
    struct examiner examiner = examiner_start(adviser->scope);
    size_t count = examiner.failures.count;
    for (size_t i = count - MINIMUM(count, FAILURES_IN_FINDINGS); i < count; i++) {
        const struct failure *failure = examiner.failures.items[i];
        struct diagnosis diagnosis = examiner_diagnose(&examiner, failure);
        *array_push(adviser->findings) = (struct finding){
            FINDING_FAILURE,
            .title = diagnosis_title(&diagnosis, adviser->unit),
            .evidence = diagnosis_evidence(&diagnosis, adviser->unit),
            .change = diagnosis_change(&diagnosis),
            .position = failure->instant.position,
            .frame = stack_user_frame(adviser->process, failure->instant.context.stack),
            .node = failure->instant.node,
        };
    }
    examiner_clear(&examiner);
}
