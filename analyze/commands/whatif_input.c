#include "analyze/commands/whatif_input.h"

#include "analyze/predict/batch/batch.h"
#include "analyze/replay/ending.h"
#include "analyze/report/phrases.h"

#include <inttypes.h>

bool whatif_input_open_other(struct run **other, const struct request *request, struct error *error) {
    ARRAY(const char *) paths = {0};
    for (size_t i = 0; request->arguments && i < request->arguments->options.count; i++)
        if (!strcmp(request->arguments->options.items[i].name, "with"))
            *array_push(&paths) = request->arguments->options.items[i].value;
    *other = paths.count ? run_open(paths.items, paths.count, request->progress, error) : NULL;
    bool opened = *other || !paths.count;
    array_clear(&paths);
    return opened;
}

bool whatif_input_processes(const struct request *request, bool every_rank, struct process_list *list,
                            struct error *error) {
    struct request wider = *request;
    if (every_rank) wider.rank = ANY;
    if (!request_processes(&wider, list, error)) return false;
    array_each (process, list) {
        if (process_unseen(*process)) return error_set(error, "nothing can be predicted: %s", process_unseen(*process));
        unsigned device = process_main_device(*process);
        if (device_has_caching_allocator(device) && !device_is_cuda(device))
            return error_set(error, "predictions have no model of the allocator of %s", device_name(device));
    }
    survey_prepare(list->items, list->count);
    size_t kept = 0;
    array_each (process, list) {
        if (!kept || list->items[kept - 1]->rank != (*process)->rank)
            list->items[kept++] = *process;
        else if (survey_of(*process)->completed_iterations || !survey_of(list->items[kept - 1])->completed_iterations)
            list->items[kept - 1] = *process;
    }
    list->count = kept;
    return true;
}

static bool explain_no_iteration(const struct process *process, struct error *error) {
    const struct survey *survey = survey_of(process);
    const struct ending *ending = ending_of(process);
    bool ran_out = ending_ran_out(ending);
    struct instant instant = ran_out ? ending->failure.instant : survey->end;
    const char *how = ran_out ? "ran out of memory" : "died";
    if (!instant.context.iteration)
        return error_set(error,
                         "%s has no complete iteration: the run %s in set-up, where neither checkpointing nor a "
                         "smaller batch helps. Record the same job with fewer layers, or on a larger device",
                         process->path, how);
    uint64_t batch = 0;
    struct replay *replay = replay_open(process, array_last(&survey->iterations)->range.first);
    for (const struct step *step; !batch && (step = replay_next(replay));)
        batch = batch_of_input(process->catalog, step->event);
    replay_close(replay);
    error_set(error, "%s has no complete iteration: the run %s in its first step (%s). ", process->path, how,
              phrase_instant(process, &instant).text);
    struct error start = *error;
    if (batch < 2 || instant.context.phase == PHASE_OPTIMIZER)
        return error_set(error, "%sRecord two steps of a smaller run, with %s, and predict from that", start.message,
                         instant.context.phase == PHASE_OPTIMIZER ? "fewer layers, or sharded over more ranks"
                                                                  : "every layer checkpointed, or shorter inputs");
    uint64_t small = batch >= 8 ? 2 : 1;
    return error_set(error,
                     "%sRecord two steps at batch size %" PRIu64 ", and ask `memreport plan SMALL.zst --batch %" PRIu64
                     "`; a second trace at batch size %" PRIu64 ", given with --with, makes that more exact",
                     start.message, small, batch, small * 2);
}

bool whatif_input_read(struct recorded_run *recording, const struct process_list *processes, const struct run *other,
                       const struct settings *settings, bool steady, struct error *error) {
    return recorded_run_load(recording, processes, other, settings, steady, error) ||
           (recording->died_early && explain_no_iteration(recording->died_early, error));
}
