#include "analyze/measure/host/workers.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

enum { SHOWN_SAMPLES = 10, SHOWN_WORKERS = 8, NAMED_WORKERS = 4, SHOWN_RANKS = 2 };

static const struct column host_columns[] = {
    {"time", COLUMN_SECONDS, "Since the recording began"},
    {"cpu_percent", COLUMN_PERCENT, "The training process's CPU use since the sample before; 100 is one core"},
    {"mem_percent", COLUMN_PERCENT, "Its RSS, as a share of the host's memory", COLUMN_MINOR},
    {"mem_rss", COLUMN_BYTES, "Its resident memory"},
    {"mem_vms", COLUMN_BYTES, "Its address space", COLUMN_MINOR},
    {"mem_shared", COLUMN_BYTES, "The part of its RSS that is files and shared memory", COLUMN_MINOR},
    {"mem_rss_total", COLUMN_BYTES, "RSS with all descendants; a page that they share counts once for each"},
    {"mem_vms_total", COLUMN_BYTES, "Address space with all descendants", COLUMN_MINOR},
    {"mem_pss_total", COLUMN_BYTES,
     "PSS with all descendants, in which a shared page counts once; estimated between readings"},
    {"child_cpu_percent", COLUMN_PERCENT, "The descendants' mean CPU use", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"child_mem_percent", COLUMN_PERCENT, "The descendants' mean mem_percent", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"num_child_procs", COLUMN_INTEGER, "How many descendants it had", COLUMN_HIDE_EMPTY},
    {"cgroup_usage", COLUMN_BYTES, "What its cgroup held, cached files included", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"cgroup_cache", COLUMN_BYTES, "The cached files in that, which the kernel can drop", COLUMN_DATA_ONLY},
    {"cgroup_limit", COLUMN_BYTES, "The cgroup's limit, if below the host's memory", COLUMN_DATA_ONLY},
    {"host_available", COLUMN_BYTES, "What the host could still give out", COLUMN_DATA_ONLY},
    {"host_total", COLUMN_BYTES, "The host's memory", COLUMN_DATA_ONLY},
};

static const struct column worker_columns[] = {
    {"pid", COLUMN_INTEGER, "A descendant of the training process"},
    {"name", COLUMN_TEXT, "Its name, as ps shows it"},
    {"first_time", COLUMN_SECONDS, "When it was first sampled", COLUMN_MINOR},
    {"last_time", COLUMN_SECONDS, "When it was last sampled", COLUMN_MINOR},
    {"cpu_percent", COLUMN_PERCENT, "Its mean CPU use", COLUMN_MINOR},
    {"rss", COLUMN_BYTES, "Its last RSS, which counts pages shared with its parent"},
    {"pss", COLUMN_BYTES, "Its last PSS"},
    {"first_private", COLUMN_BYTES, "Memory that it alone used, at its first reading", COLUMN_MINOR},
    {"private", COLUMN_BYTES, "The same, at its last"},
    {"peak_private", COLUMN_BYTES, "The same, at its highest", COLUMN_DATA_ONLY},
    {"bytes_per_second", COLUMN_BYTES, "How fast it keeps growing", COLUMN_DATA_ONLY},
    {"verdict", COLUMN_TEXT, "steady, growing, or copying (its parent's pages); null if too briefly seen"},
};

static const struct table_spec host_table = {"host", "Samples", COLUMNS(host_columns)};
static const struct table_spec worker_table = {"workers", "Workers", COLUMNS(worker_columns)};

static void row_size(struct row *row, int64_t size) { row_maybe(row, size >= 0, size); }
static void row_percent(struct row *row, double percent) { percent >= 0 ? row_number(row, percent) : row_null(row); }

static void add_sample(struct document *document, const struct origin *origin, const struct host_sample *sample) {
    struct row *row = table_add_row(document_table(document, &host_table), origin);
    row->key = sample->position;
    row_number(row, (double)sample->time / 1e6);
    row_percent(row, sample->cpu_percent);
    row_percent(row, sample->mem_percent);
    const int64_t own[] = {sample->rss,       sample->vms,       sample->shared,
                           sample->rss_total, sample->vms_total, sample->pss_total};
    for (size_t i = 0; i < COUNT_OF(own); i++) row_size(row, own[i]);
    row_percent(row, sample->child_cpu_percent);
    row_percent(row, sample->child_mem_percent);
    row_size(row, sample->child_count);
    const struct host_machine *machine = &sample->machine;
    const int64_t shared[] = {machine->cgroup_usage, machine->cgroup_cache, machine->cgroup_limit, machine->available,
                              machine->total};
    for (size_t i = 0; i < COUNT_OF(shared); i++) row_size(row, shared[i]);
}

/* One process's samples, within the request's iterations. */
struct digest {
    const struct request *request;
    const struct process *process;
    struct origin origin;
    struct range range;
    size_t count;
    struct host_sample highest;     /* by the training process's RSS */
    struct host_sample highest_all; /* by PSS, of those with workers */
    int64_t peak_rss;
    struct host_pressure fullest;
    struct worker_lives workers;
    size_t growing;
};

static bool is_in_range(const struct digest *digest, const struct host_sample *sample) {
    return sample->position >= digest->range.first && sample->position <= digest->range.last;
}

static bool digest_sample(const struct host_sample *sample, void *context) {
    struct digest *digest = context;
    if (!is_in_range(digest, sample)) return true;
    digest->count++;
    digest->peak_rss = MAXIMUM(digest->peak_rss, sample->peak_rss);
    if (sample->rss > digest->highest.rss) digest->highest = *sample;
    if (sample->child_count > 0 && sample->pss_total > digest->highest_all.pss_total) digest->highest_all = *sample;
    struct host_pressure now = host_pressure_of(&sample->machine), *fullest = &digest->fullest;
    if (now.limit > 0 && (!fullest->limit || now.limit - now.used < fullest->limit - fullest->used)) *fullest = now;
    return true;
}

static bool digest_make(struct digest *digest, const struct request *request, const struct process *process,
                        struct error *error) {
    *digest = (struct digest){request, process, process_origin(process, ANY)};
    if (!request_range(request, process, &digest->range, error)) return false;
    host_samples_each(process, digest_sample, digest);
    digest->workers = workers_of(process);
    array_each (life, &digest->workers) digest->growing += worker_grows(life);
    return true;
}

static struct size_text size_of(const struct digest *digest, int64_t bytes) {
    return request_size(digest->request, (uint64_t)MAXIMUM(bytes, 0));
}

static void tell_peaks(const struct digest *digest, struct document *document) {
    const struct host_sample *all = &digest->highest_all;
    document_say(document, &digest->origin, SENTENCE_LEAD,
                 "The training process's highest sampled RSS was %s, at %.1f s (%zu sample%s).",
                 size_of(digest, digest->highest.rss).text, (double)digest->highest.time / 1e6, digest->count,
                 text_plural(digest->count));
    if (digest->request->first_iteration == ANY && digest->peak_rss > digest->highest.rss + digest->highest.rss / 20)
        document_say(document, &digest->origin, SENTENCE_TEXT, "Between samples it reached %s.",
                     size_of(digest, digest->peak_rss).text);
    if (all->pss_total > 0)
        document_say(document, &digest->origin, SENTENCE_TEXT,
                     "With its %d worker%s it reached %s, at %.1f s, counting shared pages once (PSS); their RSS "
                     "adds up to %s.",
                     (int)all->child_count, text_plural((uint64_t)all->child_count),
                     size_of(digest, all->pss_total).text, (double)all->time / 1e6,
                     size_of(digest, all->rss_total).text);
    const struct host_pressure *fullest = &digest->fullest;
    if (fullest->limit)
        document_say(document, &digest->origin, SENTENCE_TEXT,
                     "At its fullest, %s had %s of its %s%s in use (%.0f%%), cached files aside.",
                     fullest->is_cgroup ? "the cgroup" : "the host", size_of(digest, fullest->used).text,
                     size_of(digest, fullest->limit).text, fullest->is_cgroup ? " limit" : "",
                     100 * (double)fullest->used / (double)fullest->limit);
    struct host_ending ending = host_ending_of(digest->process);
    if (host_ending_has_kill(&ending))
        document_say(document, &digest->origin, SENTENCE_TEXT,
                     "As it ended, the kernel killed a process %s for lack of memory; see: memreport oom %s",
                     ending.cgroup_oom_kills > 0 ? "of its cgroup" : "on this host",
                     phrase_traces(digest->request).text);
}

static void name_worker(const struct digest *digest, const struct worker_life *life, struct document *document) {
    struct buffer text = {0};
    buffer_print(&text, "Worker %d (%s) %s", life->pid, life->name,
                 life->growth ? "keeps growing" : "grew, then levelled off");
    if (life->growth) buffer_print(&text, ", by %s a second", size_of(digest, (int64_t)life->growth).text);
    if (life->last_private > life->first_private)
        buffer_print(&text, ": its private memory went from %s to %s", size_of(digest, life->first_private).text,
                     size_of(digest, life->last_private).text);
    document_say(document, &digest->origin, SENTENCE_LEAD, "%s.", buffer_text(&text));
    buffer_clear(&text);
}

static void tell_growth(const struct digest *digest, struct document *document) {
    const struct worker_life *lives = digest->workers.items;
    bool copies = false, takes = false, is_judged = false;
    for (size_t i = 0; i < digest->workers.count; i++) {
        if (i < MINIMUM(digest->growing, NAMED_WORKERS)) name_worker(digest, &lives[i], document);
        copies |= lives[i].verdict == WORKER_COPYING;
        takes |= lives[i].verdict == WORKER_GROWING;
        is_judged |= lives[i].verdict != WORKER_UNJUDGED;
    }
    const struct origin *origin = &digest->origin;
    if (digest->growing > NAMED_WORKERS)
        document_say(document, origin, SENTENCE_TEXT, "%zu workers grew in all.", digest->growing);
    if (copies)
        document_say(document, origin, SENTENCE_TEXT,
                     "Private memory that rises while RSS stays level is pages being copied from the parent. In a "
                     "forked worker, just reading a Python object does that, so a dataset held in a list or dict ends "
                     "up copied into every worker. Hold it in a NumPy array, a tensor or an Arrow table instead.");
    if (takes)
        document_say(document, origin, SENTENCE_TEXT,
                     "A worker whose RSS rises too keeps what it allocates: look for a cache or a list that the "
                     "dataset, a transform or collate_fn adds to.");
    if (digest->workers.count && !digest->growing)
        document_say(document, origin, SENTENCE_TEXT, "%s",
                     is_judged
                         ? "Worker memory is steady."
                         : "The workers were sampled too few times to tell a trend; for more samples, record with "
                           "--set cpu_stats_ping_interval=0.2.");
}

/* For people, the samples are cut into stretches, each shown by its highest. */
struct listing {
    const struct digest *digest;
    struct document *document;
    size_t stretches, seen;
    struct host_sample best;
    bool has_best;
};

static bool list_sample(const struct host_sample *sample, void *context) {
    struct listing *listing = context;
    const struct digest *digest = listing->digest;
    if (!is_in_range(digest, sample)) return true;
    if (!listing->has_best || sample->rss_total >= listing->best.rss_total) listing->best = *sample;
    size_t stretch = listing->seen++ * listing->stretches / digest->count;
    listing->has_best = listing->seen * listing->stretches / digest->count == stretch;
    if (!listing->has_best) add_sample(listing->document, &digest->origin, &listing->best);
    return true;
}

static void add_worker(struct document *document, const struct origin *origin, const struct worker_life *life) {
    static const char *const verdicts[] = {
        [WORKER_STEADY] = "steady", [WORKER_GROWING] = "growing", [WORKER_COPYING] = "copying"};
    struct row *row = table_add_row(document_table(document, &worker_table), origin);
    row_integer(row, life->pid);
    row_text(row, life->name);
    row_number(row, (double)life->first_time / 1e6);
    row_number(row, (double)life->last_time / 1e6);
    row_percent(row, life->cpu_percent);
    const int64_t sizes[] = {life->rss, life->pss, life->first_private, life->last_private, life->peak_private};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) row_size(row, sizes[i]);
    row_maybe(row, life->verdict != WORKER_UNJUDGED, (int64_t)MINIMUM(life->growth, 0x1p62));
    row_text(row, verdicts[life->verdict]);
}

static void tell_all(const struct digest *digest, struct document *document) {
    if (!digest->count) {
        document_say(document, &digest->origin, SENTENCE_LEAD, "%s",
                     digest->request->first_iteration != ANY
                         ? "No host sample fell in those iterations."
                         : "There are no host samples here: only a trace that memcap recorded has them.");
        return;
    }
    tell_peaks(digest, document);
    tell_growth(digest, document);
    bool is_whole = request_shows_all(digest->request);
    size_t samples = is_whole ? digest->count : MINIMUM(digest->count, SHOWN_SAMPLES);
    size_t workers = is_whole ? digest->workers.count : MINIMUM(digest->workers.count, SHOWN_WORKERS);
    host_samples_each(digest->process, list_sample, &(struct listing){digest, document, samples});
    for (size_t i = 0; i < workers; i++) add_worker(document, &digest->origin, &digest->workers.items[i]);
    if (samples < digest->count)
        document_say(document, &digest->origin, SENTENCE_NOTE,
                     "Each row of samples is the highest in a tenth of the run; --unfold shows all %zu.",
                     digest->count);
    if (workers < digest->workers.count)
        document_say(document, &digest->origin, SENTENCE_NOTE, "These are %zu of %zu workers; --unfold shows all.",
                     workers, digest->workers.count);
}

static int by_concern(const void *left, const void *right) {
    const struct digest *a = left, *b = right;
    if (!a->growing != !b->growing) return a->growing ? -1 : 1;
    return COMPARE(MAXIMUM(b->highest.rss, b->highest_all.pss_total),
                   MAXIMUM(a->highest.rss, a->highest_all.pss_total));
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list processes;
    ARRAY(struct digest) digests = {0};
    bool done = request_processes(request, &processes, error);
    array_each (process, &processes) done = done && digest_make(array_push(&digests), request, *process, error);
    size_t shown = done ? digests.count : 0;
    if (shown > SHOWN_RANKS && !request_shows_all(request)) {
        array_sort(&digests, by_concern);
        shown = 1;
        document_say(document, NULL, SENTENCE_NOTE,
                     "Of %zu processes, this is the one %s; --rank R or --unfold shows others.", digests.count,
                     digests.items[0].growing ? "with the most host memory, of those whose workers grew"
                                              : "with the most host memory");
    }
    for (size_t i = 0; i < shown; i++) tell_all(&digests.items[i], document);
    array_each (digest, &digests) array_clear(&digest->workers);
    array_clear(&digests);
    array_clear(&processes);
    return done;
}

const struct report host_report = {
    .name = "host",
    .about = "Host memory and CPU over time, and workers that keep growing",
    .tables = {&host_table, &worker_table},
    .build = build,
    .quick = true,
};
