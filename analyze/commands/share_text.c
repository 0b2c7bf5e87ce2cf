#include "analyze/commands/share_text.h"

#include "analyze/commands/commands.h"
#include "formats/base/text.h"
#include "formats/base/words.h"
#include "formats/event/facts.h"

static const struct column version_columns[] = {
    {"setting", COLUMN_TEXT, "A version, the device, or the allocator's settings"},
    {"value", COLUMN_TEXT, "As recorded"},
};

static const struct column removed_columns[] = {
    {"removed", COLUMN_TEXT, "What was taken out or renamed"},
    {"count", COLUMN_INTEGER, "How many different ones"},
};

const struct table_spec share_versions_table = {"versions", NULL, COLUMNS(version_columns), TABLE_NO_SCOPE},
                        share_removed_table = {"removed", NULL, COLUMNS(removed_columns), TABLE_NO_SCOPE};

static void add_setting(struct document *document, const char *name, const char *value) {
    if (!value) return;
    struct row *row = table_add_row(document_table(document, &share_versions_table), NULL);
    row_text(row, name);
    row_text(row, value);
}

static void add_versions(const struct run *run, struct document *document) {
    static const char *const facts[][2] = {{"PyTorch", FACT_TORCH_VERSION},
                                           {"CUDA", FACT_CUDA_VERSION},
                                           {"Python", FACT_PYTHON_VERSION},
                                           {"memcap", FACT_MEMCAP_VERSION},
                                           {"Imported from", FACT_ORIGIN},
                                           {"Ranks", FACT_WORLD_SIZE},
                                           {"Allocator settings", FACT_ALLOCATOR_SETTINGS}};
    const struct process *process = run->processes.items[0];
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        add_setting(document, facts[i][0], catalog_fact(process->catalog, facts[i][1]));
    unsigned device = process_main_device(process);
    const char *name = process_device_fact(process, device, FACT_DEVICE_NAME);
    struct buffer text = {0};
    buffer_print(&text, "%s", name ? name : device_name(device));
    if (process_capacity(process, device))
        buffer_print(&text, ", %s", size_text(process_capacity(process, device), UNIT_AUTO).text);
    add_setting(document, "Device", buffer_text(&text));
    buffer_clear(&text);
}

bool share_say_summary(const struct request *request, int descriptor, struct document *document, struct error *error) {
    char *path = text_format("/proc/self/fd/%d", descriptor);
    const char *shown = basename(request->output);
    struct request own = *request;
    own.run = run_open((const char *const *)&path, 1, NULL, error);
    own.paths = &shown;
    own.path_count = 1;
    own.root = NULL;
    bool done = own.run && own.run->processes.count;
    if (own.run && !done) error_set(error, "%s: holds no process that used PyTorch", request->paths[0]);
    /* A run that never allocated has no summary, and may be just what the report is about. */
    if (done && !report_run(report_find("summary"), &own, document, error))
        document_say(document, NULL, SENTENCE_LEAD, "No memory was recorded on the chosen devices.");
    if (done) add_versions(own.run, document);
    document_set_host(document, NULL);
    run_close(own.run);
    free(path);
    return done;
}

static void add_removed(struct document *document, const char *what, uint64_t count) {
    if (!count) return;
    struct row *row = table_add_row(document_table(document, &share_removed_table), NULL);
    row_text(row, what);
    row_integer(row, (int64_t)count);
}

void share_say_result(uint64_t cut_events, const struct scrub *scrub, const struct destination *destination,
                      struct document *document) {
    const struct map *given = scrub->aliases.given;
    document_say(document, NULL, SENTENCE_TEXT,
                 "The attachment is %s (%s), which memreport and memview open. It holds %s.",
                 basename(destination->name), size_text(destination->size, UNIT_AUTO).text,
                 cut_events ? "the part of the run around its peak, its failures and its end" : "the whole run");
    size_t settings = 0;
    array_each (fact, &scrub->paths.facts) settings += !word_is_among(fact->key, " user command ");
    add_removed(document, "user names", scrub->secrets.counts[SECRET_USER]);
    add_removed(document, "host names", scrub->secrets.counts[SECRET_HOST]);
    add_removed(document, "command lines, with their arguments", scrub->secrets.counts[SECRET_ARGUMENT]);
    add_removed(document, "folders of the paths in stacks",
                scrub->paths.strings.count ? scrub->paths.strings.count - 1 : 0);
    add_removed(document, "working directory, library paths and other settings", settings);
    add_removed(document, "names of your files", given[ALIAS_FILE].count);
    add_removed(document, "names of your functions and spans", given[ALIAS_FUNCTION].count + given[ALIAS_SPAN].count);
    add_removed(document, "names of your modules, tensors and classes",
                given[ALIAS_CLASS].count + given[ALIAS_ATTRIBUTE].count);
    add_removed(document, "events", cut_events);
    if (!scrub->anonymizes)
        document_say(document, NULL, SENTENCE_NOTE,
                     "The names of files, functions and modules remain; `--anonymize` renames them.");
}
