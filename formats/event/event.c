#include "formats/event/event.h"

const char *category_name(enum category category) {
    static const char *const names[CATEGORY_COUNT] = {
        "parameter",          "buffer",     "gradient",      "optimizer", "activation",
        "temporary",          "input",      "workspace",     "other",     "unsharded_parameter",
        "unsharded_gradient", "all_gather", "reduce_scatter"};
    return names[category];
}

const char *phase_name(enum phase phase) {
    static const char *const names[PHASE_COUNT] = {"setup", "forward", "backward", "optimizer", "other"};
    return names[phase];
}

void event_map_strings(struct event *event, uint32_t (*visit)(uint32_t string, void *context), void *context) {
    switch (event->kind) {
    case EVENT_ROLE: event->role.label = visit((uint32_t)event->role.label, context); break;
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT: event->shape = visit(event->shape, context); break;
    case EVENT_OPTIMIZER:
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END:
    case EVENT_STATE:
    case EVENT_COLLECTIVE:
    case EVENT_MICROBATCH_BEGIN:
    case EVENT_MICROBATCH_END: event->label.name = visit((uint32_t)event->label.name, context); break;
    default: break;
    }
}
