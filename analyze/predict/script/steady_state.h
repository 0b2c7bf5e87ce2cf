/* How a script's last iteration would repeat, for as long as training goes on. */
#pragma once

#include "analyze/predict/script/script.h"

/* The iteration frees `earlier`, and leaves `later` in its stead, for the next one to free. */
struct succession {
    uint32_t earlier, later;
};

struct steady_state {
    uint32_t first, end; /* the iteration's places */
    ARRAY(struct succession) successions;
};

/* Release `successions` with array_clear(). */
struct steady_state steady_state_find(const struct script *script, unsigned device);
