#include "tui/app/opening.h"

#include "analyze/replay/ending.h"
#include "formats/event/facts.h"

#include <sys/stat.h>

static bool is_worse(const struct process *process, unsigned device, const struct opening *than) {
    enum outcome outcome = ending_of(process)->outcome, other = ending_of(than->process)->outcome;
    if (outcome != other) return outcome > other;
    return process_stated_peak(process, device) > process_stated_peak(than->process, than->device);
}

/* The worst rank, as in memreport. */
static void choose(struct opening *opening, struct request request) {
    struct process_list list;
    request.run = opening->run;
    if (!request_processes(&request, &list, &opening->error)) return;
    array_each (process, &list) {
        unsigned device = request_device(&request, *process);
        if (!process_uses(*process, device) || (opening->process && !is_worse(*process, device, opening))) continue;
        opening->process = *process;
        opening->device = device;
    }
    array_clear(&list);
    struct scopes scopes; /* with no such device this replays nothing, and words the error */
    if (!opening->process && request_scopes(&request, NULL, &scopes, &opening->error)) scopes_clear(&scopes);
}

/* `memview trace.zst predicted.zst` means one over the other, and not two hosts. */
static void set_prediction_aside(struct opening *opening, const struct request *request) {
    ARRAY(const char *) recorded = {0};
    for (size_t i = 0; i < request->path_count; i++) {
        bool predicted = false;
        array_each (process, &opening->run->processes)
            predicted |=
                !strcmp((*process)->path, request->paths[i]) && catalog_fact((*process)->catalog, FACT_PREDICTED);
        *(predicted ? &opening->prediction : array_push(&recorded)) = request->paths[i];
    }
    if (!recorded.count) opening->prediction = NULL;
    if (opening->prediction) {
        run_close(opening->run);
        opening->run = run_open(recorded.items, recorded.count, request->progress, &opening->error);
    }
    array_clear(&recorded);
}

static void *make(const struct order *order) {
    struct opening *opening = memory_zeroed(1, sizeof *opening);
    struct request request = order->request;
    opening->run = run_open(request.paths, request.path_count, request.progress, &opening->error);
    if (opening->run) set_prediction_aside(opening, &request);
    if (opening->run) choose(opening, request);
    if (!opening->process || !order->time) return opening;
    survey_of(opening->process);
    opening->overview = curve_overview(opening->process, opening->device, request.progress);
    return opening;
}

static void destroy(void *result) {
    struct opening *opening = result;
    curve_destroy(opening->overview);
    run_close(opening->run);
    free(opening);
}

const struct task_kind opening_kind = {make, destroy};

uint64_t opening_signature(const struct request *request) {
    uint64_t facts[5] = {0};
    for (size_t i = 0; i < request->path_count; i++) {
        struct stat status;
        if (stat(request->paths[i], &status) || !S_ISREG(status.st_mode)) continue;
        facts[0] = map_hash(facts, sizeof facts);
        facts[1] = status.st_ino;
        facts[2] = (uint64_t)status.st_size;
        facts[3] = (uint64_t)status.st_mtim.tv_sec;
        facts[4] = (uint64_t)status.st_mtim.tv_nsec;
    }
    return map_hash(facts, sizeof facts);
}
