/* Writes what save_on_cpu does: it copies a tensor out each time that a node saves it, and back while that node runs.
 */
#include "analyze/predict/checkpoint/checkpoint.h"
#include "analyze/predict/checkpoint/internal.h"

uint32_t offload_copy(struct rewrite *rewrite, uint32_t before, struct script_block block, bool to_host) {
    block.category = CATEGORY_ACTIVATION;
    block.flags = to_host ? SCRIPT_OFFLOADED : 0;
    if (to_host) block.device = DEVICE_CPU, block.stream = 0;
    uint32_t copy = edit_allocate(&rewrite->edit, before, block, 0);
    array_last(&rewrite->edit.insertions)->action.event.time = block.size / OFFLOAD_BYTES_PER_MICROSECOND;
    return copy;
}

static void round_trip(struct rewrite *rewrite, struct script_block block, uint32_t saved, uint32_t needed,
                       uint32_t done) {
    if (!device_is_accelerator(block.device)) return;
    edit_free(&rewrite->edit, done, offload_copy(rewrite, saved, block, true));
    edit_free(&rewrite->edit, done, offload_copy(rewrite, needed, block, false));
}

/* A module with parameters saves those too, and its input, which a later node may be the last to need. */
static void infer_operands(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call call = script->calls.items[index];
    if (!call.is_leaf || call.backward_begin == NEVER || !script_has_weights(script, index)) return;
    uint32_t done = lifetime_first_node_end(script, &call);
    for (uint32_t place = call.enter; place < call.exit; place++)
        if (script_born_at(script, place) && block_of(rewrite, script_born_at(script, place)).flags & SCRIPT_CAST)
            return;
    const struct weight *end, *weight = weights_of(script, call.node, &end);
    for (bool trained = false; weight != end; weight++) {
        const char *label = catalog_string(script->catalog, weight->label);
        if (strncmp(label, "bias ", 5) != 0)
            round_trip(rewrite, (struct script_block){weight->bytes, .device = weight->device}, call.enter + 1,
                       call.backward_begin + 1, done);
        if (!weight->trained || trained) continue;
        trained = true;
        for (const struct action *input = first_input(script, &call); input; input = next_input(input + 1)) {
            struct script_block block = block_of(rewrite, input->block);
            if (block.death >= call.backward_end)
                round_trip(rewrite, block, call.enter + 1, call.backward_begin + 1, done);
        }
    }
}

static void write_inferred(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call layer = script->calls.items[index];
    for (uint32_t place = layer.backward_begin; place < layer.backward_end; place++) {
        const struct action *action = &script->actions.items[place];
        struct script_block block = block_of(rewrite, action->block);
        if (action->event.kind == EVENT_FREE && block.birth < layer.exit && block.category == CATEGORY_ACTIVATION)
            round_trip(rewrite, block, MAXIMUM(block.birth, layer.enter) + 1,
                       lifetime_node_start(script, &layer, place), place);
    }
    for (uint32_t place = layer.enter; place < layer.exit; place++)
        if (script->actions.items[place].event.kind == EVENT_CALL_ENTER)
            infer_operands(rewrite, script->actions.items[place].call);
}

static struct script_block tensor_of(const struct rewrite *rewrite, const struct save *save) {
    struct script_block block = block_of(rewrite, save->block);
    block.size = save->bytes;
    return block;
}

/* A padded mask comes back without its padding, so attention's backward pass pads a copy. */
static void pad_again(struct rewrite *rewrite, const struct save *use) {
    struct script_block copy = tensor_of(rewrite, use);
    if (!(use->flags & SAVED_PADDED) || !use->row || !device_is_accelerator(copy.device)) return;
    copy.size = use->bytes / use->row * ((use->row / SAVED_ALIGNMENT + 1) * (uint64_t)SAVED_ALIGNMENT);
    copy.category = CATEGORY_TEMPORARY;
    copy.flags = 0;
    edit_free(&rewrite->edit, use->returned, edit_allocate(&rewrite->edit, use->place, copy, 0));
}

static void write_recorded(struct rewrite *rewrite, uint32_t index) {
    const struct script_call layer = rewrite->script->calls.items[index];
    struct save_range made = saves_made_by(&rewrite->saves, &layer), used = saves_used_by(&rewrite->saves, &layer);
    struct edit *edit = &rewrite->edit;
    uint32_t *on_host = memory_zeroed(made.count, sizeof *on_host);
    array_each (save, &made) {
        struct script_block tensor = tensor_of(rewrite, save);
        if (!device_is_accelerator(tensor.device)) continue;
        on_host[save - made.items] = offload_copy(rewrite, save->place, tensor, true);
        if (!(save->flags & SAVED_SCATTERED)) continue;
        /* It is packed on the device first. */
        tensor.category = CATEGORY_TEMPORARY;
        tensor.flags = 0;
        edit_free(edit, save->place, edit_allocate(edit, save->place, tensor, 0));
    }
    array_each (use, &used) {
        size_t i = made.count;
        while (i-- && !(on_host[i] && made.items[i].block == use->block && made.items[i].bytes == use->bytes)) continue;
        if (i == SIZE_MAX) continue;
        edit_free(edit, use->returned, offload_copy(rewrite, use->place, tensor_of(rewrite, use), false));
        edit_free(edit, use->released, on_host[i]);
        on_host[i] = 0;
    }
    array_each (use, &used) pad_again(rewrite, use);
    for (size_t i = 0; i < made.count; i++) edit_free(edit, layer.backward_end, on_host[i]);
    free(on_host);
}

void offload_write(struct rewrite *rewrite, uint32_t index) {
    if (saves_cover(&rewrite->saves, &rewrite->script->calls.items[index]))
        write_recorded(rewrite, index);
    else
        write_inferred(rewrite, index);
}
