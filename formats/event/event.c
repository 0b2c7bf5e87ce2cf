#include "formats/event/event.h"

#include "formats/base/text.h"

#include <strings.h>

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

#define TEN_DEVICES(tens)                                                                                              \
    "cuda:" tens "0", "cuda:" tens "1", "cuda:" tens "2", "cuda:" tens "3", "cuda:" tens "4", "cuda:" tens "5",        \
        "cuda:" tens "6", "cuda:" tens "7", "cuda:" tens "8", "cuda:" tens "9"

const char *device_name(unsigned device) {
    static const char *const names[] = {"cpu",
                                        TEN_DEVICES(""),
                                        TEN_DEVICES("1"),
                                        TEN_DEVICES("2"),
                                        TEN_DEVICES("3"),
                                        TEN_DEVICES("4"),
                                        TEN_DEVICES("5"),
                                        TEN_DEVICES("6")};
    return device < DEVICE_COUNT ? names[device] : "?";
}

bool device_parse(const char *text, unsigned *device) {
    int64_t index = 0;
    if (!strcasecmp(text, "cpu"))
        index = -1;
    else if (strcasecmp(text, "cuda") != 0 &&
             (!text_to_integer(text + (strncasecmp(text, "cuda:", 5) ? 0 : 5), &index) || index < 0))
        return false;
    if (index >= DEVICE_COUNT - DEVICE_FIRST_CUDA) return false;
    *device = (unsigned)(index + DEVICE_FIRST_CUDA);
    return true;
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
