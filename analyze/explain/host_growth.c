#include "analyze/explain/host_growth.h"

#include "analyze/host/trend.h"
#include "analyze/host/workers.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

struct follower {
    const struct survey *survey;
    size_t row, first_row, last_row;
    struct trend trend;
};

static bool follow(const struct host_sample *sample, void *context) {
    struct follower *follower = context;
    const struct iteration *rows = follower->survey->iterations.items;
    if (sample->time > rows[follower->last_row].end_time) return false;
    if (sample->time < rows[follower->first_row].start_time || sample->rss < 0) return true;
    while (follower->row < follower->last_row && rows[follower->row].end_time < sample->time) follower->row++;
    const struct device_survey *cpu = follower->survey->devices[DEVICE_CPU];
    /* Taking the iteration's peak never blames on the host what tensors did. */
    uint64_t tensors = cpu ? cpu->iterations.items[follower->row].peak_allocated : 0;
    trend_add(&follower->trend, sample->time, sample->rss - (int64_t)MINIMUM(tensors, (uint64_t)sample->rss));

    return true;
}

struct host_growth host_growth_of(const struct process *process) {
    struct host_growth growth = {0};
    struct worker_lives workers = workers_of(process);
    array_each (worker, &workers) growth.growing_workers += worker_grows(worker);
    array_clear(&workers);

    const struct survey *survey = survey_of(process);
    const struct iteration *rows = survey->iterations.items;
    struct follower follower = {survey};
    while (follower.first_row < survey->iterations.count && rows[follower.first_row].number < 2) follower.first_row++;
    if (follower.first_row + 2 >= survey->iterations.count) return growth;
    follower.row = follower.first_row;
    follower.last_row = survey->iterations.count - 2;
    host_samples_each(process, follow, &follower);
    const struct iteration *first = &rows[follower.first_row], *last = &rows[follower.last_row];

    growth.rate = trend_growth(&follower.trend);
    growth.per_iteration =
        growth.rate * (double)(last->end_time - first->start_time) / 1e6 / (last->last_number - first->number + 1);
    return growth;
}

void host_growth_say(const struct request *request, const struct process *process, const struct host_growth *growth,
                     bool graphs_pile_up, struct document *document) {
    struct origin origin = process_origin(process, ANY);
    if (growth->rate > 0)
        document_say(document, &origin, SENTENCE_TEXT,
                     "The process's host memory grows by about %s an iteration (%s a second), outside PyTorch's CPU "
                     "allocator. %s",
                     request_size(request, (uint64_t)growth->per_iteration).text,
                     request_size(request, (uint64_t)growth->rate).text,
                     graphs_pile_up ? "The autograd graphs that are kept take some of it."
                                    : "The trace does not show what takes it: Python objects, NumPy arrays, tensors in "
                                      "pinned or shared memory, autograd's nodes and libraries' caches all lie there.");
    if (growth->growing_workers)
        document_say(document, &origin, SENTENCE_TEXT,
                     "The private memory of %zu worker process%s grows; `memreport host %s` shows each.",
                     growth->growing_workers, growth->growing_workers == 1 ? "" : "es", phrase_traces(request).text);
}
