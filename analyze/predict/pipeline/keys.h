/* The settings of a pipeline. */
#pragma once

/* clang-format off */
/* `schedule` is 1 + an enum schedule_kind. */
#define PIPELINE_KEYS(KEY) \
    KEY(unsigned, schedule, key_choice, "pipeline.schedule", "schedule", 0, "NAME", \
        "The pipeline's schedule (default: the recorded one, or 1f1b)", "gpipe|1f1b|interleaved") \
    KEY(uint64_t, stages, key_count, "pipeline.stages", \
        "stages", 0, "P", "The pipeline's ranks") \
    KEY(uint64_t, microbatches, key_count, "pipeline.microbatches", \
        "microbatches", 0, "M", "Microbatches in each step, each as large as the recorded batch") \
    KEY(uint64_t, chunks, key_count, "pipeline.chunks", \
        "chunks", 0, "V", "Stages on each rank, if interleaved (default: 2)") \
    KEY(bool, drop_outputs, key_boolean, "pipeline.drop_outputs", \
        "drop-outputs", 0, NULL, "The last stage keeps no outputs, as with step(return_outputs=False)")
/* clang-format on */
