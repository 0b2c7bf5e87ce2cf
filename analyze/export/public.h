/* Texts that are known to be memcap's own, PyTorch's or a vendor's. `--anonymize` keeps no others. */
#pragma once

#include <stdbool.h>

enum vocabulary {
    WORDS_NONE,      /* only numbers */
    WORDS_OURS,      /* what memcap calls states, collectives, schedules, endings and the like */
    WORDS_SHAPE,     /* "bfloat16[4,2048]" */
    WORDS_VERSION,   /* "2.9.0+cu128" */
    WORDS_DEVICE,    /* "NVIDIA H100 80GB HBM3" */
    WORDS_ALLOCATOR, /* as in PYTORCH_ALLOC_CONF */
    WORDS_STATISTIC, /* the keys of a profiled function's entry */
    WORDS_SETTING,   /* the configuration's switches, counts and units */
    VOCABULARY_COUNT
};

/* Whether each word, which is a run of two or more letters, is in the vocabulary. */
bool public_has_only(const char *text, enum vocabulary vocabulary);
/* The version, less a private build's suffix; and the settings that PyTorch knows. The caller frees both. */
char *public_version(const char *version);
char *public_allocator_settings(const char *settings);
