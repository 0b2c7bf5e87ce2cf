/* The lines that memcap ends with. Descriptors say which chunk holds the peak, so only that and the first iterations
 * are replayed. */
#include "analyze/measure/ranks/cluster.h"
#include "analyze/measure/timeline.h"
#include "analyze/report/peaks.h"
#include "analyze/report/phrases.h"

static void say_end(const struct request *request, const struct process *process, struct document *document) {
    struct replay *replay = replay_open_after(process, POSITION_END);
    say_ending(request, process, &replay_moment(replay)->instant, document);
    replay_close(replay);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list list;
    if (!request_processes(request, &list, error)) return false;
    const struct process *worst = list.items[0];
    array_each (process, &list) {
        if (process_main_peak(*process) > process_main_peak(worst)) worst = *process;
    }
    struct request own = *request;
    if (!arguments_value(request->arguments, "units")) own.render.unit = UNIT_AUTO;
    unsigned device = request_device(request, worst);
    if (process_uses(worst, device)) {
        struct replay *replay = timeline_open_at_peak(worst, device);
        say_peak(&own, worst, device, replay_moment(replay), worst->trace->devices[device]->peak_reserved, document);
        replay_close(replay);
        steady_peaks_say(&own, worst, device, steady_peaks_quickly(worst, device), document);
    } else {
        document_say(document, NULL, SENTENCE_LEAD, "No tensor was allocated on %s.", device_name(device));
    }
    const struct process *failed = NULL;
    for (size_t i = list.count;
         !failed && i-- && list.items[i]->rank == (*array_last(&list))->rank;) /* the latest attempt first */
        failed = cluster_first_failure(request->run, list.items[i]->attempt);
    say_end(&own, failed ? failed : worst, document);
    array_each (item, &document->items) item->has_origin = false; /* the sentences name their ranks, with no headings */
    struct phrase traces = phrase_traces(request);
    document_say(document, NULL, SENTENCE_TEXT, "Look further with `memreport %s` or `memview %s`.", traces.text,
                 traces.text);
    array_clear(&list);
    return true;
}

const struct report brief_report = {
    .name = "brief",
    .about = "The peak and the ending in a few lines, at once for a run of any length",
    .build = build,
    .quick = true,
};
