/* The settings of checkpointing and offloading. */
#pragma once

#include "formats/config/key_table.h"

enum strategy { STRATEGY_RECORDED, STRATEGY_NONE, STRATEGY_UNIFORM, STRATEGY_SELECTIVE, STRATEGY_ADAPTIVE };
enum recomputing { RECOMPUTING_UNSAID, RECOMPUTING_ON, RECOMPUTING_OFF };

key_reader checkpoint_read_recomputing;

/* clang-format off */
#define CHECKPOINT_KEYS(KEY) \
    KEY(enum strategy, strategy, key_choice, "activation_checkpointing.strategy", \
        "checkpoint", 0, "STRATEGY", "Which layers recompute their activations", "none|uniform|selective|adaptive") \
    KEY(uint64_t, every, key_count, "activation_checkpointing.checkpoint_every_n_layers", \
        "checkpoint-every-n-layers", 0, "N", "Layers 0, N, 2N and so on") \
    KEY(double, ratio, key_share, "activation_checkpointing.checkpoint_ratio", \
        "checkpoint-ratio", 0, "R", "This share of the layers, rounded up (default: 1, or 0.5 if selective)") \
    KEY(bool, offload, key_boolean, "activation_checkpointing.offload_to_cpu", \
        "offload-to-cpu", 0, NULL, "Move what those layers still save to host memory") \
    KEY(enum recomputing, recomputing, checkpoint_read_recomputing, "activation_checkpointing.use_gradient_checkpointing", \
        "no-recompute", 0, NULL, "With --offload-to-cpu: move all that they save, and recompute nothing")
/* clang-format on */
