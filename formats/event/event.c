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

const struct event_traits event_traits[UINT8_MAX + 1] = {
    [0] = {EVENTS_EMPTY},
    [EVENT_ALLOCATE] = {EVENTS_OF_LIFE},
    [EVENT_FREE] = {EVENTS_OF_LIFE},
    [EVENT_RELEASE] = {EVENTS_OF_CACHE},
    [EVENT_SEGMENT_ADD] = {EVENTS_OF_CACHE},
    [EVENT_SEGMENT_REMOVE] = {EVENTS_OF_CACHE},
    [EVENT_OUT_OF_MEMORY] = {EVENTS_OF_FAILURE},
    [EVENT_ROLE] = {EVENTS_DESCRIBING, .values[2] = STRING_TENSOR_LABEL},
    [EVENT_ANNOTATION] = {EVENTS_DESCRIBING, .values = {STRING_SHAPE, STRING_OPERATION}},
    [EVENT_CALL_ENTER] = {EVENTS_OF_PASS},
    [EVENT_CALL_EXIT] = {EVENTS_OF_PASS},
    [EVENT_CALL_INPUT] = {EVENTS_OF_PASS, .subject = STRING_SHAPE},
    [EVENT_CALL_OUTPUT] = {EVENTS_OF_PASS, .subject = STRING_SHAPE},
    [EVENT_BACKWARD_BEGIN] = {EVENTS_OF_PASS},
    [EVENT_BACKWARD_END] = {EVENTS_OF_PASS},
    [EVENT_BACKWARD_MARKER] = {EVENTS_OF_PASS},
    [EVENT_OPTIMIZER] = {EVENTS_OF_OPTIMIZER, .values[0] = STRING_CLASS},
    [EVENT_STEP_BEGIN] = {EVENTS_OF_OPTIMIZER},
    [EVENT_STEP_END] = {EVENTS_OF_OPTIMIZER},
    [EVENT_USER_STEP] = {EVENTS_OF_PROGRESS},
    [EVENT_SPAN_BEGIN] = {EVENTS_OF_BRACKET, .values[0] = STRING_SPAN_NAME},
    [EVENT_SPAN_END] = {EVENTS_OF_BRACKET, EVENT_SPAN_BEGIN, .values[0] = STRING_SPAN_NAME},
    [EVENT_STATE] = {EVENTS_OF_PROGRESS, .values[0] = STRING_OUR_WORD},
    [EVENT_COLLECTIVE] = {EVENTS_OF_PROGRESS, .values[0] = STRING_OUR_WORD},
    [EVENT_MICROBATCH_BEGIN] = {EVENTS_OF_BRACKET, .values[0] = STRING_OUR_WORD},
    [EVENT_MICROBATCH_END] = {EVENTS_OF_BRACKET, EVENT_MICROBATCH_BEGIN, .values[0] = STRING_OUR_WORD},
    [EVENT_COLLECT_BEGIN] = {EVENTS_OF_BRACKET},
    [EVENT_COLLECT_END] = {EVENTS_OF_BRACKET, EVENT_COLLECT_BEGIN},
    [EVENT_LOST] = {EVENTS_OF_PROGRESS},
    [EVENT_SAVE] = {EVENTS_OF_SAVING},
    [EVENT_LET_GO] = {EVENTS_OF_SAVING},
    [EVENT_UNPACK] = {EVENTS_OF_SAVING},
    [EVENT_NODE_RETURN] = {EVENTS_OF_SAVING},
    [EVENT_NODE_RELEASE] = {EVENTS_OF_SAVING},
    [EVENT_RESTATE_COUNTERS] = {EVENTS_RESTATING},
    [EVENT_RESTATE_OPTIMIZER] = {EVENTS_RESTATING},
    [EVENT_RESTATE_DEVICE] = {EVENTS_RESTATING},
    [EVENT_RESTATE_BIRTH] = {EVENTS_RESTATING},
    [EVENT_RESTATE_CALL] = {EVENTS_RESTATING},
    [EVENT_RESTATE_RUNNING] = {EVENTS_RESTATING},
    [EVENT_RESTATE_PASS] = {EVENTS_RESTATING},
    [EVENT_RESTATE_SITES] = {EVENTS_RESTATING},
};

void event_map_strings(struct event *event, event_string_visitor *visit, void *context) {
    const struct event_traits *traits = &event_traits[event->kind];
    if (traits->subject) event->subject = visit(event->subject, traits->subject, context);
    for (int i = 0; i < 3; i++)
        if (traits->values[i]) event->values[i] = visit((uint32_t)event->values[i], traits->values[i], context);
}
