#include "analyze/measure/blind_spot.h"

static uint64_t nearly_all(const struct scope *scope) { return scope->levels->peak_allocated / 10 * 9; }

uint64_t blind_bytes_at_peak(const struct scope *scope) {
    uint64_t bytes = 0;
    struct replay *replay = replay_open_after(scope->process, scope->levels->peak.position);
    moment_each_holding (holding, replay_moment(replay)) {
        const struct block *block = &holding->block;
        if (block->device == scope->device && block->marks & BLOCK_PREEXISTING && !block->roles.count)
            bytes += block->size;
    }
    replay_close(replay);
    return bytes;
}

enum blind_spot blind_spot_of(const struct scope *scope) {
    const struct survey *whole = survey_of(scope->process);
    if (process_unseen(scope->process)) return BLIND_UNSEEN;
    if (whole->lost_events) return BLIND_LOST_EVENTS;
    /* A few scalars on the host of a GPU job are no peak to explain. */
    bool matters = device_is_accelerator(scope->device) || !device_is_accelerator(process_main_device(scope->process));
    if (matters && whole->devices[scope->device]->preexisting > nearly_all(scope) &&
        blind_bytes_at_peak(scope) > nearly_all(scope))
        return BLIND_OLDER_PEAK;
    return BLIND_NONE;
}
