/* Runs a script through the model of the allocator: to measure it, or to write it as a trace. */
#pragma once

#include "analyze/allocator/model.h"
#include "analyze/predict/script/script.h"
#include "formats/trace/writer.h"

struct played {
    uint64_t peak_allocated, peak_reserved;
    uint64_t categories[CATEGORY_COUNT]; /* at the peak */
    uint64_t offloaded;                  /* the most bytes of activations on the host at once */
    uint32_t peak_iteration;
    uint8_t peak_phase;
    bool fits; /* in the settings' capacity; if not, the figures are those on a device of no limit */
};

/* On one device. The CPU has no cache, so there the capacity bounds what is allocated. */
struct played play_measure(const struct script *script, unsigned device, const struct allocator_settings *settings);
/* Whether it fits, and would go on fitting if its last iteration were repeated. */
bool play_fits(const struct script *script, unsigned device, const struct allocator_settings *settings);
/* `settings` has one for each device, with a capacity that the script fits. The stream's catalog must be a copy of
 * the script's. */
void play_write(const struct script *script, const struct allocator_settings *settings, struct trace_stream *stream);
/* The whole of a recorded run, of any length, but for the blocks of `tuning`. Only the peaks and `fits` are filled in.
 */
struct played play_recorded(const struct process *process, unsigned device, const struct tuning *tuning,
                            const struct allocator_settings *settings);

/* Whether the release of the cache, when it held `reserved`, was forced by the event that followed it. */
bool play_release_was_forced(const struct process *process, uint64_t reserved, const struct event *next);
