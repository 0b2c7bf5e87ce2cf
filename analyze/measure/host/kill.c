#include "analyze/measure/host/kill.h"

#include "analyze/measure/host/growth.h"
#include "analyze/measure/host/samples.h"
#include "analyze/report/wording.h"
#include "formats/event/facts.h"

enum { NEAR_PERCENT = 90, LOOK_BACK_MICROSECONDS = 3000000 };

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

/* The fullest of the last samples: by the very last, the dying process may have given its memory back. */
struct tightest {
    uint64_t from;
    bool found;
    struct host_sample sample;
    struct host_pressure pressure;
};

bool process_ended_badly(const struct process *process) {
    const char *ended = catalog_fact(process->catalog, FACT_ENDED);
    if (!ended || !strcmp(ended, "unknown")) return catalog_fact(process->catalog, FACT_EXCEPTION);
    return strcmp(ended, "exit 0") != 0;
}

bool kill_ended(const struct process *process) {
    return !strcmp(process_ended(process), "signal 9") || !strcmp(process_ended(process), "exit 137");
}

bool kill_took_worker(const struct process *process) {
    if (!process_ended_badly(process)) return false;
    struct host_ending ending = host_ending_of(process);
    return ending.cgroup_oom_kills > 0 || (ending.cgroup_oom_kills < 0 && ending.oom_kills > 0);
}

static double fullness(struct host_pressure pressure) { return (double)pressure.used / (double)pressure.limit; }

static bool keep_tightest(const struct host_sample *sample, void *context) {
    struct tightest *tightest = context;
    struct host_pressure pressure = host_pressure_of(&sample->machine);
    if (sample->time < tightest->from || pressure.limit <= 0 || pressure.used < 0 ||
        (tightest->found && fullness(pressure) < fullness(tightest->pressure)))
        return true;
    *tightest = (struct tightest){tightest->from, true, *sample, pressure};
    return true;
}

static void say_holders(const struct request *request, const struct process *process, const struct tightest *tightest,
                        struct document *document) {
    const struct host_sample *sample = &tightest->sample;
    struct origin origin = process_origin(process, ANY);
    struct replay *replay = replay_open_after(process, POSITION_END);
    struct groups groups = {0};
    struct buffer text = {0};
    groups_gather(&groups, process, replay_moment(replay), DEVICE_CPU, NODE_NONE, GROUP_BY_LINE);
    uint64_t tensors = replay_moment(replay)->devices[DEVICE_CPU].allocated, rss = (uint64_t)MAXIMUM(sample->rss, 0);
    uint64_t family = (uint64_t)MAXIMUM(MAXIMUM(sample->pss_total, sample->rss), 0),
             used = (uint64_t)tightest->pressure.used;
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

static void add_row(const struct process *process, const char *verdict, bool confirmed, const struct tightest *tightest,
                    struct document *document) {
    const struct survey *survey = survey_of(process);
    struct origin origin = process_origin(process, ANY);
    struct row *row = table_add_row(document_table(document, &kills_table), &origin);
    row->key = survey->end.position;
    row_text(row, verdict);
    row_integer(row, confirmed);
    row_maybe(row, tightest->found, tightest->pressure.used);
    row_maybe(row, tightest->found, tightest->pressure.limit);
    row_maybe(row, tightest->found && tightest->sample.rss >= 0, tightest->sample.rss);
    row_integer(row, survey->devices[DEVICE_CPU] ? (int64_t)survey->devices[DEVICE_CPU]->end_allocated : 0);
    row_text(row, phase_name(survey->end.context.phase));
    row_text(row, node_name(process, survey->end.node));
}

void kill_explain(const struct request *request, const struct process *process, struct document *document) {
    struct origin origin = process_origin(process, ANY);
    struct host_ending ending = host_ending_of(process);
    struct tightest tightest = {ending.last.time - MINIMUM(ending.last.time, LOOK_BACK_MICROSECONDS)};
    if (ending.has_sample) host_samples_each(process, keep_tightest, &tightest);
    const char *who = kill_ended(process) ? "The process" : "Another process, perhaps a worker,";
    struct phrase when = phrase_instant(process, &survey_of(process)->end);
    bool near = tightest.found && fullness(tightest.pressure) * 100 >= NEAR_PERCENT;
    /* The host's count also rises for a kill in some other container. */
    bool confirmed = ending.cgroup_oom_kills > 0 || (ending.oom_kills > 0 && (near || ending.cgroup_oom_kills < 0));
    const char *limit = tightest.pressure.is_cgroup ? "cgroup" : "host";
    add_row(process, !tightest.found ? NULL : near || confirmed ? limit : "other", confirmed, &tightest, document);
    if (!tightest.found) {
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
                 request_size(request, (uint64_t)tightest.pressure.used).text,
                 request_size(request, (uint64_t)tightest.pressure.limit).text,
                 wording_percent((uint64_t)tightest.pressure.used, (uint64_t)tightest.pressure.limit).text,
                 near ? ""
                 : confirmed
                     ? " It must have taken the rest between two samples."
                     : " Look for a scheduler's time limit, a launcher that stopped its ranks, or a `kill -9`.");
    if (near || confirmed) say_holders(request, process, &tightest, document);
}
