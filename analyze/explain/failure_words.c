/* What people are told about a failed allocation. */
#include "analyze/explain/failures.h"
#include "formats/base/text.h"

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
                     diagnosis->failure->event.device == DEVICE_CPU ? "host" : "device",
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
    if (diagnosis->limit)
        buffer_print(text, " set_per_process_memory_fraction() limits the allocator to %s.",
                     size_text(diagnosis->limit, unit).text);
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

char *diagnosis_evidence(const struct diagnosis *diagnosis, enum unit unit) {
    struct buffer text = {0};
    put_accounts(&text, diagnosis, unit);
    if (diagnosis->verdict == VERDICT_FRAGMENTATION) put_fragments(&text, diagnosis, unit);
    if (diagnosis->verdict == VERDICT_OUTSIDE) put_outsiders(&text, diagnosis, unit);
    if (diagnosis->shortfall < 0) return buffer_text(&text);
    buffer_print(&text, " %s more would have been enough for this request", size_of(diagnosis->shortfall, unit).text);
    if (diagnosis->needed > 0 && (uint64_t)diagnosis->needed / 11 * 10 > diagnosis->requested)
        buffer_print(&text, ", for which the allocator asks the device for %s", size_of(diagnosis->needed, unit).text);
    buffer_print(&text, ".");
    return buffer_text(&text);
}

char *diagnosis_change(const struct diagnosis *diagnosis) {
    if (diagnosis->verdict == VERDICT_OUTSIDE)
        return memory_string(diagnosis->others > diagnosis->outside / 2
                                 ? "Stop the other processes, or choose a free device with CUDA_VISIBLE_DEVICES."
                                 : "Check `nvidia-smi` for other processes, and look in this one for another library "
                                   "that takes device memory (TensorFlow, JAX, CuPy), or many NCCL process groups.");
    if (is_last_straw(diagnosis))
        return text_format("The cache is small, so the cure is to hold less%s.",
                           diagnosis->expandable
                               ? ""
                               : "; `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` would gain only a little");
    if (diagnosis->verdict == VERDICT_FRAGMENTATION)
        return memory_string(diagnosis->expandable
                                 ? "Expandable segments are on already. Free the blocks that pin the pages sooner, or "
                                   "allocate what lives long before what does not."
                                 : "Run with `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or free the blocks "
                                   "that pin the segments sooner; `empty_cache()` cannot return a pinned segment.");
    if (diagnosis->capacity > 0 && diagnosis->requested > (uint64_t)diagnosis->capacity)
        return memory_string("This one tensor is larger than all the memory there is: check its shape for an "
                             "unintended broadcast, or compute it in chunks.");
    return memory_string("Hold less at once, with a smaller batch, activation checkpointing, a lower precision or "
                         "sharding.");
}
