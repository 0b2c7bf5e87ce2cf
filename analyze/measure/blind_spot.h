/* Why an input could not have shown a fault, so that finding none in it is no all-clear. */
#pragma once

#include "analyze/replay/scope.h"

enum blind_spot {
    BLIND_NONE,
    BLIND_UNSEEN,      /* process_unseen(): no events of the GPU's memory, or no history */
    BLIND_OLDER_PEAK,  /* nearly all of the peak is older than the recording, and of no known role */
    BLIND_LOST_EVENTS, /* by damage or a full ring */
};

enum blind_spot blind_spot_of(const struct scope *scope);
/* The bytes of the peak that are older than the recording and of no known role. */
uint64_t blind_bytes_at_peak(const struct scope *scope);
