/* Runs a script through the model of the allocator: to measure it, or to write it as a trace. */
#pragma once

#include "analyze/allocator/model.h"
#include "analyze/predict/script/edit.h"
#include "formats/trace/writer.h"

struct played {
    uint64_t peak_allocated, peak_reserved;
    uint64_t categories[CATEGORY_COUNT]; /* at the peak */
    uint64_t offloaded;                  /* the most bytes of activations on the host at once */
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
/* The highest allocated total at the positions of `counted`, were the edit applied to a script of one device. Each
 * allocation takes its event's size, and no model is asked: so it is right for any allocator, and for a part of a run.
 */
uint64_t play_edited(struct edit *edit, const struct ranges *counted);
