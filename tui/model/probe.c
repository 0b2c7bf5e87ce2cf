#include "tui/model/probe.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"

#include <inttypes.h>

void probe_move(struct probe *probe, const struct process *process, uint64_t position) {
    if (probe->replay && position == probe->position) return;
    struct replay *replay = probe->replay ? probe->replay : replay_create(process);
    *probe = (struct probe){replay, position, replay_seek(replay, position)};
    for (const struct step *step; (step = replay_next_until(probe->replay, position));) {
        if (probe->moment->instant.position != position || !step->event->kind) continue;
        probe->event = *step->event;
        if (!step->sign) continue;
        probe->event.size = step->holding->block.size;
        probe->event.stack = step->holding->block.stack;
        probe->share = *holding_main_share(step->holding);
    }
}

void probe_clear(struct probe *probe) {
    replay_close(probe->replay);
    *probe = (struct probe){0};
}

enum { WITH_SIZE = 1, WITH_CATEGORY = 2, WITH_MODULE = 4, WITH_LABEL = 8, WITH_NUMBER = 16, WITH_LINE = 32 };

static const struct {
    const char *words;
    unsigned with;
} wordings[] = {
    [0] = {"no event: it was cut from the trace, or lost"},
    [EVENT_ALLOCATE] = {"allocate", WITH_SIZE | WITH_CATEGORY | WITH_LINE},
    [EVENT_FREE] = {"free", WITH_SIZE | WITH_CATEGORY | WITH_LINE},
    [EVENT_RELEASE] = {"another stream lets go of a freed block"},
    [EVENT_SEGMENT_ADD] = {"reserve", WITH_SIZE},
    [EVENT_SEGMENT_REMOVE] = {"give back a segment", WITH_SIZE},
    [EVENT_OUT_OF_MEMORY] = {"out of memory, asking for", WITH_SIZE | WITH_LINE},
    [EVENT_ROLE] = {"a tensor is given its role in", WITH_MODULE},
    [EVENT_ANNOTATION] = {"a block is described"},
    [EVENT_CALL_ENTER] = {"enter", WITH_MODULE | WITH_LINE},
    [EVENT_CALL_EXIT] = {"leave", WITH_MODULE},
    [EVENT_CALL_INPUT] = {"a module takes an input"},
    [EVENT_CALL_OUTPUT] = {"a module returns an output"},
    [EVENT_BACKWARD_BEGIN] = {"backward begins", WITH_LINE},
    [EVENT_BACKWARD_END] = {"backward ends"},
    [EVENT_BACKWARD_MARKER] = {"backward reaches a module's input or output"},
    [EVENT_OPTIMIZER] = {"construct", WITH_LABEL | WITH_LINE},
    [EVENT_STEP_BEGIN] = {"the optimizer step begins", WITH_LINE},
    [EVENT_STEP_END] = {"the optimizer step ends"},
    [EVENT_USER_STEP] = {"memcap.step()"},
    [EVENT_SPAN_BEGIN] = {"begin", WITH_LABEL},
    [EVENT_SPAN_END] = {"end", WITH_LABEL},
    [EVENT_STATE] = {"state", WITH_LABEL},
    [EVENT_COLLECTIVE] = {"collective", WITH_LABEL | WITH_SIZE},
    [EVENT_MICROBATCH_BEGIN] = {"begin microbatch", WITH_LABEL | WITH_NUMBER},
    [EVENT_MICROBATCH_END] = {"end microbatch", WITH_LABEL | WITH_NUMBER},
    [EVENT_COLLECT_BEGIN] = {"the garbage collector begins generation", WITH_NUMBER},
    [EVENT_COLLECT_END] = {"the garbage collector ends"},
    [EVENT_LOST] = {"events were lost here"},
    [EVENT_SAVE] = {"autograd saves", WITH_SIZE | WITH_LINE},
    [EVENT_LET_GO] = {"only autograd now holds a saved tensor"},
    [EVENT_UNPACK] = {"backward takes a saved", WITH_SIZE},
    [EVENT_NODE_RETURN] = {"a backward node returns"},
    [EVENT_NODE_RELEASE] = {"a backward node drops what it saved"},
};

char *probe_describe(const struct probe *probe, const struct process *process, enum unit unit) {
    const struct event *event = &probe->event;
    if (event->kind >= COUNT_OF(wordings)) return text_format("an event of kind %u", event->kind);
    unsigned with = wordings[event->kind].with;
    struct buffer text = {0};
    buffer_print(&text, "%s", wordings[event->kind].words);
    if (with & WITH_LABEL) buffer_print(&text, " %s", catalog_string(process->catalog, event->label.name));
    if (with & WITH_NUMBER) buffer_print(&text, " %" PRIu64, event->label.number);
    if (with & WITH_SIZE && event->size) buffer_print(&text, " %s", size_text(event->size, unit).text);
    if (with & WITH_CATEGORY && probe->share.bytes) buffer_print(&text, " (%s)", category_name(probe->share.category));
    if (with & WITH_SIZE) buffer_print(&text, " on %s", device_name(event->device));
    if (with & WITH_MODULE)
        buffer_print(&text, " %s", process->tree.nodes.items[tree_node_of(&process->tree, event->module)].name);
    if (with & WITH_LINE && event->stack) buffer_print(&text, ", from %s", phrase_line(process, event->stack).text);
    return buffer_text(&text);
}
