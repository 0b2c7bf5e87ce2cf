/* A report turns a request into a document. memreport prints that, and memview draws it. */
#pragma once

#include "analyze/document/render.h"
#include "analyze/replay/scope.h"
#include "formats/cli/arguments.h"

enum { DEPTH_ALL = 1 << 20, RANKS_ALIKE_PERCENT = 2, REPORT_MOST_TABLES = 8 };

struct request {
    struct run *run; /* NULL where no trace was given, or the report opens its own */
    const char *const *paths;
    size_t path_count;
    struct progress *progress; /* for long work of the report's own; or NULL */

    unsigned depth;
    const char *root;                        /* or NULL */
    int rank, attempt, device;               /* or ANY */
    int64_t first_iteration, last_iteration; /* --iteration N or N-M; or ANY */
    struct range range;                      /* for callers that know positions; an iteration overrides it */
    struct render_options render;
    const char *output;                /* -o, or NULL */
    const struct arguments *arguments; /* for the report's own options; or NULL */
};

struct report {
    const char *name, *about;
    const char *usage;       /* NULL for "TRACE... [OPTION...]" */
    const char *description; /* more help, or NULL; the columns' own is added to it */
    const struct option_spec *options;
    size_t option_count;
    const struct table_spec *tables[REPORT_MOST_TABLES]; /* all that it can fill; data formats give even empty ones */

    /* One or both. `build_scope` runs for each scope first, and `build` once after. */
    bool (*build_scope)(const struct request *request, const struct scope *scope, struct document *document,
                        struct error *error);
    bool (*build)(const struct request *request, struct document *document, struct error *error);

    bool trace_optional;   /* it may be asked with no trace */
    bool opens_traces;     /* it opens `paths` itself, as separate runs */
    bool writes_output;    /* -o names the file that it makes; with none, the document goes to standard error */
    bool output_optional;  /* but with no -o it makes no file, so the document goes to standard output */
    bool prefers_markdown; /* its words are for pasting, so they are Markdown unless --format says otherwise */
    bool quick;            /* it replays only parts, so its warnings must not need a survey */
};

/* Builds it, and adds the warnings that every report owes: damage, lost events, and what was inferred. */
bool report_run(const struct report *report, const struct request *request, struct document *document,
                struct error *error);

/* The defaults: everything, at depth 2, as a table in MiB. */
struct request request_default(struct run *run);
/* --depth, --units, --rank and the rest, which memview shares; then those that only memreport has. */
extern const struct option_spec request_options[];
extern const size_t request_filter_count, request_option_count;
/* Fills in the request from the options. Where they are silent, the trace's own configuration speaks. */
bool request_read(struct request *request, const struct arguments *arguments, struct error *error);
/* The one that it names, or else the process's main one. */
unsigned request_device(const struct request *request, const struct process *process);
/* The events of its iterations, or else its range. */
bool request_range(const struct request *request, const struct process *process, struct range *range,
                   struct error *error);
/* Leaves `number` as it is where the option was not given. */
bool request_number(const struct request *request, const char *option, int least, int *number, struct error *error);
/* Whether nothing is to be folded or left out: under --unfold, and in data formats. */
bool request_shows_all(const struct request *request);
/* In the request's unit, for a sentence. */
struct size_text request_size(const struct request *request, uint64_t bytes);

struct scopes {
    struct scope *items;
    size_t count, capacity;
};

/* The processes that the filters allow, by rank; release with array_clear(). The error says what there is. */
bool request_processes(const struct request *request, struct process_list *list, struct error *error);
/* Their devices, surveyed on all cores. People get the accelerators of the worst rank first. Given `folded`, they get
 * only one of each set of ranks that are alike, and a sentence there says so. */
bool request_scopes(const struct request *request, struct document *folded, struct scopes *scopes, struct error *error);
/* The same, but one for each process: on the device that the request names, or else on its own. */
bool placement_scopes(const struct request *request, struct document *folded, struct scopes *scopes,
                      struct error *error);
void scopes_clear(struct scopes *scopes);
/* One scope, whatever the request's rank and device. Release it with scope_clear(). */
bool scope_make(const struct request *request, const struct process *process, unsigned device, struct scope *scope,
                struct error *error);
/* Whether one can stand for the other: they ran as many modules, and ended the same way with peaks that are close. */
bool ranks_are_alike(const struct process *a, uint64_t peak_a, const struct process *b, uint64_t peak_b);

/* The warnings that report_run() adds, for a report that opens its own runs. */
void report_warn(const struct process *process, bool surveyed, struct document *document);
/* Of ranks that the job had and the traces lack, with their hosts where the launcher knew them. */
void report_warn_missing(const struct run *run, struct document *document);
/* Where the two do not count sizes alike, so that small differences mean nothing. */
void report_warn_unlike(const struct scope *before, const struct scope *after, struct document *document);
/* The position that "peak", "end", "oom", a time in seconds or "#POSITION" names. NULL is the peak. */
bool scope_position(const struct scope *scope, const char *at, uint64_t *position, struct error *error);
