/* The settings of another batch size. */
#pragma once

/* clang-format off */
#define BATCH_KEYS(KEY) \
    KEY(const char *, other, key_text, NULL, \
        "with", 0, "TRACE", "A trace of the same job at another batch size; repeat it for each host") \
    KEY(uint64_t, recorded_batch, key_count, "recorded_batch", \
        "recorded-batch", 0, "B", "The trace's batch size (default: the first dimension of the root's input)") \
    KEY(uint64_t, other_batch, key_count, NULL, \
        "with-batch", 0, "B", "The same for --with") \
    KEY(uint64_t, batch, key_count, "batch", \
        "batch", 0, "B", "The batch size on each rank; in a pipeline, the microbatch's")
/* clang-format on */
