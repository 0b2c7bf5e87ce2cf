/* What stays on a pipeline's rank: the parameters and buffers of its stages, and their optimizer state. */
#include "analyze/predict/pipeline/pipeline.h"
#include "analyze/predict/script/edit.h"

struct settler {
    struct edit edit;
    const struct script *whole;
    uint32_t *copies;
    bool *here, *anywhere; /* by node: whether it is called on this rank, and on any */
    bool is_first;
    struct script_blocks *optimizer_state;
};

static void find_nodes(struct settler *settler, const struct pipeline_plan *plan, uint32_t rank) {
    const struct script *whole = plan->whole;
    for (uint32_t stage = 0; stage < plan->shape.stages; stage++) {
        const struct stage_span *span = &plan->cuts->stages.items[stage];
        for (uint32_t place = span->forward; place < span->forward_end; place++) {
            const struct action *action = &whole->actions.items[place];
            const struct script_call *call = &whole->calls.items[action->call];
            if (action->event.kind != EVENT_CALL_ENTER || !call_is_outermost_of_node(whole, call)) continue;
            settler->anywhere[call->node] = true;
            settler->here[call->node] |= stage % plan->shape.ranks == rank;
        }
    }
}

static bool is_here(const struct settler *settler, uint32_t node) {
    while (node && !settler->anywhere[node]) node = settler->whole->tree->nodes.items[node].parent;
    return node ? settler->here[node] : settler->is_first;
}

static void add_weights(struct settler *settler) {
    struct script *script = settler->edit.script;
    array_each (weight, &settler->whole->weights) {
        if (!is_here(settler, weight->user)) continue;
        struct weight copy = *weight;
        copy.tied = weight->block && settler->copies[weight->block] && weight->tied;
        if (weight->block && !settler->copies[weight->block]) {
            struct script_block block = settler->whole->blocks.items[weight->block];
            block.node = weight->node;
            settler->copies[weight->block] = edit_allocate(&settler->edit, 0, block, weight->module);
            array_last(&settler->edit.insertions)->action.event.role.label = weight->label;
        }
        copy.block = settler->copies[weight->block];
        *array_push(&script->weights) = copy;
    }
}

/* A tied parameter's state is on each rank that has the parameter. */
static uint32_t tied_holder(const struct settler *settler, const struct script_block *block) {
    array_each (weight, &settler->whole->weights) {
        if (weight->tied && weight->bytes == block->size && is_here(settler, weight->user) &&
            settler->whole->blocks.items[weight->block].node == block->node)
            return weight->node;
    }
    return 0;
}

static void add_others(struct settler *settler, const struct stage_cuts *cuts) {
    const struct script *whole = settler->whole;
    for (uint32_t i = 1; i < whole->blocks.count; i++) {
        struct script_block block = whole->blocks.items[i];
        bool of_optimizer = block.category == CATEGORY_OPTIMIZER;
        if (block.birth >= cuts->iteration_end || block.death < cuts->iteration_end || settler->copies[i] ||
            block.category == CATEGORY_GRADIENT || block.category == CATEGORY_INPUT ||
            cuts_is_target(cuts, whole, &block) ||
            (!block_is_state(&block) && whole->actions.items[block.birth].iteration))
            continue;
        if (block.node && block.category != CATEGORY_WORKSPACE && !is_here(settler, block.node) &&
            !(of_optimizer && (block.node = tied_holder(settler, &block))))
            continue;
        if (of_optimizer)
            *array_push(settler->optimizer_state) = block;
        else
            settler->copies[i] = edit_allocate(&settler->edit, NEVER, block, script_module_of(whole, block.node));
    }
}

void pipeline_add_residents(struct script *script, const struct pipeline_plan *plan, uint32_t rank, uint32_t *copies,
                            struct script_blocks *optimizer_state) {
    size_t nodes = plan->whole->tree->nodes.count + 1;
    struct settler settler = {
        {script},  plan->whole,    copies, memory_zeroed(nodes, sizeof(bool)), memory_zeroed(nodes, sizeof(bool)),
        rank == 0, optimizer_state};
    find_nodes(&settler, plan, rank);
    add_weights(&settler);
    add_others(&settler, plan->cuts);
    edit_insert(&settler.edit, NEVER, (struct action){{EVENT_OPTIMIZER, .optimizer = 1}});
    edit_apply(&settler.edit);
    free(settler.here);
    free(settler.anywhere);
}
