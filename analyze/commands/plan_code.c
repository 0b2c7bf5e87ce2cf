#include "analyze/commands/plan_code.h"

#include "formats/base/text.h"

#include <ctype.h>
#include <inttypes.h>

static char *finish(struct buffer *buffer) {
    if (buffer->size && isspace(buffer->bytes[buffer->size - 1])) buffer->size--;
    return buffer_text(buffer);
}

char *plan_flags(const struct plan *plan) {
    const struct settings *settings = &plan->settings;
    struct buffer flags = {0};
    if (settings->strategy == STRATEGY_NONE) buffer_print(&flags, "--checkpoint none ");
    if (plan->chosen.count)
        buffer_print(&flags, "--checkpoint %s ", plan->chosen.count == plan->layer_count ? "uniform" : "adaptive");
    if (settings->offload) buffer_print(&flags, "--offload-to-cpu ");
    if (settings->batch) buffer_print(&flags, "--batch %" PRIu64 " ", settings->batch);
    if (settings->shards) buffer_print(&flags, "--shard %" PRIu64 " ", settings->shards);
    if (plan->pipeline.stages)
        buffer_print(&flags, "--schedule %s --stages %u --microbatches %u ", schedule_name(plan->pipeline.kind),
                     plan->pipeline.ranks, plan->pipeline.microbatches);
    if (settings->drop_outputs) buffer_print(&flags, "--drop-outputs ");
    if (settings->allocator) buffer_print(&flags, "--allocator %s ", settings->allocator);
    return finish(&flags);
}

/* Names come from the trace, and must stay inside their quotes. */
static void print_name(struct buffer *code, const char *name, size_t length) {
    for (const unsigned char *next = (const unsigned char *)name; length--; next++)
        buffer_print(code, *next < ' ' || strchr("\"\\{}\x7f", *next) ? "\\x%02x" : "%c", *next);
}

/* The length of "model.layers." in "model.layers.7", or 0 where the path does not end in a plain number. */
static size_t stem_of(const char *path, int64_t *number) {
    const char *dot = strrchr(path, '.');
    bool numbered = dot && text_to_integer(dot + 1, number) && *number >= 0 && *number < INT32_MAX &&
                    isdigit((unsigned char)dot[1]) && (dot[1] != '0' || !dot[2]);
    return numbered && !strpbrk(path, "{}") ? (size_t)(dot + 1 - path) : 0;
}

/* As a Python list, with runs of numbered layers as ranges. */
static void print_paths(struct buffer *code, const char *variable, char *const *paths, size_t count) {
    for (size_t i = 0, run; i < count; i += run) {
        int64_t first = 0, next = 0;
        size_t stem = stem_of(paths[i], &first);
        for (run = 1; stem && i + run < count; run++)
            if (stem_of(paths[i + run], &next) != stem || strncmp(paths[i], paths[i + run], stem) != 0 ||
                next != first + (int64_t)run)
                break;
        buffer_print(code, "%s %s [%s\"", variable, i ? "+=" : "=", run > 1 ? "f" : "");
        print_name(code, paths[i], run > 1 ? stem : strlen(paths[i]));
        if (run > 1)
            buffer_print(code, "{i}\" for i in range(%" PRId64 ", %" PRId64 ")]\n", first, first + (int64_t)run);
        else
            buffer_print(code, "\"]\n");
    }
}

static void print_checkpointing(struct buffer *code, const struct plan *plan) {
    buffer_print(code, "import functools\n%sfrom torch.utils.checkpoint import checkpoint\n",
                 plan->settings.offload ? "import torch\n" : "");
    if (plan->settings.offload)
        buffer_print(code, "def offloaded(function, *args, **kwargs):\n"
                           "    with torch.autograd.graph.save_on_cpu(pin_memory=True):\n"
                           "        return checkpoint(function, *args, **kwargs)\n");
    print_paths(code, "recomputed", plan->chosen.items, plan->chosen.count);
    buffer_print(code,
                 "for layer in map(model.get_submodule, recomputed):\n"
                 "    layer.forward = functools.partial(%s, layer.forward, use_reentrant=False)\n",
                 plan->settings.offload ? "offloaded" : "checkpoint");
}

static void print_sharding(struct buffer *code, const struct plan *plan) {
    buffer_print(code, "# Run on %" PRIu64 " ranks, as with torchrun.\n", plan->settings.shards);
    if (!plan->units.count) return;
    buffer_print(code, "from torch.distributed.fsdp import fully_shard\n");
    print_paths(code, "sharded", plan->units.items, plan->units.count);
    buffer_print(code, "for layer in map(model.get_submodule, sharded):\n    fully_shard(layer)\n"
                       "fully_shard(model)  # before the optimizer is made\n");
}

static void print_pipeline(struct buffer *code, const struct plan *plan) {
    uint32_t stages = plan->pipeline.stages;
    buffer_print(code, "from torch.distributed.pipelining import PipelineStage, Schedule1F1B\n");
    for (size_t stage = 1, count = plan->units.count; count && stage < stages; stage++) {
        const char *path =
            plan->units.items[MINIMUM(stage * (count / stages) + MINIMUM(stage, count % stages), count - 1)];
        buffer_print(code, "# Stage %zu starts at ", stage);
        print_name(code, path, strlen(path));
        buffer_print(code, ".\n");
    }
    buffer_print(code,
                 "stage = PipelineStage(part, rank, %u, device)  # `part` is this rank's share of the model\n"
                 "schedule = Schedule1F1B(stage, n_microbatches=%u, loss_fn=loss_fn)\n"
                 "schedule.step(*inputs, target=target%s)\n",
                 stages, plan->pipeline.microbatches, plan->settings.drop_outputs ? ", return_outputs=False" : "");
}

char *plan_code(const struct plan *plan) {
    struct buffer code = {0};
    if (plan->settings.allocator)
        buffer_print(&code,
                     "import os  # first of all, before PyTorch is imported:\n"
                     "os.environ[\"PYTORCH_CUDA_ALLOC_CONF\"] = \"%s\"\n",
                     plan->settings.allocator);
    if (plan->undoes_checkpointing) buffer_print(&code, "# Turn off the checkpointing that the job has now.\n");
    if (plan->chosen.count && plan->source->fills_cache) buffer_print(&code, "model.config.use_cache = False\n");
    if (plan->chosen.count) print_checkpointing(&code, plan);
    if (plan->settings.shards) print_sharding(&code, plan);
    if (plan->pipeline.stages) print_pipeline(&code, plan);
    return finish(&code);
}
