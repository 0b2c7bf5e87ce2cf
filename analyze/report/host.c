#include "analyze/report/host.h"

#include "analyze/measure/host/kill.h"
#include "analyze/report/phrases.h"

void host_growth_say(const struct request *request, const struct process *process, const struct host_growth *growth,
                     bool graphs_pile_up, struct document *document) {
    struct origin origin = process_origin(process, ANY);
    if (growth->rate > 0)
        document_say(document, &origin, SENTENCE_TEXT,
                     "The process's host memory grows by about %s %s (%s a second), outside PyTorch's CPU "
                     "allocator. %s",
                     request_size(request, (uint64_t)growth->per_iteration).text,
                     growth->loop ? phrase_turn(process, growth->loop).each : "an iteration",
                     request_size(request, (uint64_t)growth->rate).text,
                     graphs_pile_up ? "The autograd graphs that are kept take some of it."
                                    : "The trace does not show what takes it: Python objects, NumPy arrays, tensors in "
                                      "pinned or shared memory, autograd's nodes and libraries' caches all lie there.");
    if (growth->growing_workers)
        document_say(document, &origin, SENTENCE_TEXT,
                     "The private memory of %zu worker process%s grows; `memreport host %s` shows each.",
                     growth->growing_workers, growth->growing_workers == 1 ? "" : "es", phrase_traces(request).text);
}

static const struct column columns[] = {
    {"verdict", COLUMN_TEXT, "cgroup or host, for the limit that was met; other if memory was not short; or null"},
    {"confirmed", COLUMN_BOOLEAN, "The kernel counted an out-of-memory kill as the process died"},
    {"used", COLUMN_BYTES, "Against that limit, in the last samples, leaving out what the kernel can drop"},
    {"limit", COLUMN_BYTES, "The cgroup's limit, or the host's memory"},
    {"rss", COLUMN_BYTES, "The process's own resident memory then"},
    {"cpu_tensors", COLUMN_BYTES, "Its CPU tensors at its last event"},
    {"phase", COLUMN_TEXT, "At its last event"},
    {"module", COLUMN_TEXT, "At its last event"},
};

const struct table_spec kills_table = {"kills", NULL, COLUMNS(columns), TABLE_DATA_ONLY};

static void say_holders(const struct request *request, const struct process *process, const struct kill *kill,
                        struct document *document) {
    const struct host_sample *sample = &kill->sample;
    struct origin origin = process_origin(process, ANY);
    struct replay *replay = replay_open_after(process, POSITION_END);
    struct groups groups = {0};
    struct buffer text = {0};
    groups_gather(&groups, process, replay_moment(replay), DEVICE_CPU, NODE_NONE, GROUP_BY_LINE);
    uint64_t tensors = replay_moment(replay)->devices[DEVICE_CPU].allocated, rss = (uint64_t)MAXIMUM(sample->rss, 0);
    uint64_t family = (uint64_t)MAXIMUM(MAXIMUM(sample->pss_total, sample->rss), 0),
             used = (uint64_t)kill->pressure.used;
    buffer_print(&text, "The process had %s resident then, and %s of CPU tensors at its last event",
                 request_size(request, rss).text, request_size(request, tensors).text);
    if (groups.count && tensors > rss / 4)
        buffer_print(&text, ", of which %s came from %s", request_size(request, groups.items[0].bytes).text,
                     phrase_group_line(process, &groups.items[0]).text);
    buffer_print(&text, tensors < rss / 2 ? ", so tensors do not explain most of it." : ".");
    if (sample->child_count > 0 && family > rss)
        buffer_print(&text, " With its workers it held %s.", request_size(request, family).text);
    if (family < used / 2)
        buffer_print(&text, " Other processes, or files in /dev/shm, held the other %s.",
                     request_size(request, used - family).text);
    buffer_print(&text, " Ask for more memory, or use fewer workers and keep less on the CPU.");
    document_say(document, &origin, SENTENCE_TEXT, "%s", buffer_text(&text));
    buffer_clear(&text);
    array_clear(&groups);
    replay_close(replay);
    struct host_growth growth = host_growth_of(process);
    host_growth_say(request, process, &growth, false, document);
}

static void add_row(const struct process *process, const char *verdict, const struct kill *kill,
                    struct document *document) {
    const struct survey *survey = survey_of(process);
    struct origin origin = process_origin(process, ANY);
    struct row *row = table_add_row(document_table(document, &kills_table), &origin);
    row->key = survey->end.position;
    row_text(row, verdict);
    row_integer(row, kill->confirmed);
    row_maybe(row, kill->sampled, kill->pressure.used);
    row_maybe(row, kill->sampled, kill->pressure.limit);
    row_maybe(row, kill->sampled && kill->sample.rss >= 0, kill->sample.rss);
    row_integer(row, survey->devices[DEVICE_CPU] ? (int64_t)survey->devices[DEVICE_CPU]->end_allocated : 0);
    row_text(row, phase_name(survey->end.context.phase));
    row_text(row, node_name(process, survey->end.node));
}

void kill_explain(const struct request *request, const struct process *process, struct document *document) {
    struct origin origin = process_origin(process, ANY);
    struct kill kill = kill_of(process);
    const char *who = ending_of(process)->killed ? "The process" : "Another process, perhaps a worker,";
    struct phrase when = phrase_instant(process, &survey_of(process)->end);
    bool near = kill.near, confirmed = kill.confirmed;
    const char *limit = kill.pressure.is_cgroup ? "cgroup" : "host";
    add_row(process, !kill.sampled ? NULL : near || confirmed ? limit : "other", &kill, document);
    if (!kill.sampled) {
        document_say(document, &origin, SENTENCE_LEAD,
                     "%s was killed by SIGKILL (%s). The trace has no host samples to tell whether memory "
                     "was the reason; `dmesg` would say.",
                     who, when.text);
        return;
    }
    document_say(document, &origin, SENTENCE_LEAD, "%s was killed by SIGKILL (%s), %s.", who, when.text,
                 confirmed ? "by the kernel, for lack of host memory"
                 : near    ? "most likely for lack of host memory"
                           : "and probably not for lack of memory");
    document_say(document, &origin, SENTENCE_TEXT, "In the last samples, the %s used %s of its %s (%s).%s", limit,
                 request_size(request, (uint64_t)kill.pressure.used).text,
                 request_size(request, (uint64_t)kill.pressure.limit).text,
                 phrase_percent((uint64_t)kill.pressure.used, (uint64_t)kill.pressure.limit).text,
                 near ? ""
                 : confirmed
                     ? " It must have taken the rest between two samples."
                     : " Look for a scheduler's time limit, a launcher that stopped its ranks, or a `kill -9`.");
    if (near || confirmed) say_holders(request, process, &kill, document);
}
