/* Bounds on what a compressed file or one of PyTorch's dumps may ask of us. docs/limits.md states them for users. */
#pragma once

#include "formats/base/limits.h"

enum {
    LIMIT_INPUT_LAYERS = 3,            /* of gzip and zstd, one inside another */
    LIMIT_INPUT_RATIO = 4096,          /* decompressed to compressed size, */
    LIMIT_INPUT_FREE_BYTES = 64 << 20, /* past this much */
    LIMIT_DUMP_TOKEN_BYTES = 16 << 20, /* one string or number; a string is cut to LIMIT_STRING_BYTES */
    LIMIT_DUMP_TEXT_BYTES = 128 << 20, /* all the different strings together */
    LIMIT_DUMP_HELD_VALUES = 4 << 20,  /* in a pickle's containers at once; a run of events or blocks is one */
    LIMIT_DUMP_REPEATS = 16,           /* how often a pickle's memo may repeat its events or blocks, on average */
};
