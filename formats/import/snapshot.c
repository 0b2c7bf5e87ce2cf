#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/event/facts.h"
#include "formats/import/dumps.h"
#include "formats/import/snapshot_history.h"
#include "formats/import/unseen.h"

#include <inttypes.h>

enum { MOST_NAMED = 6, LITTLE_ONE_IN = 100 };

static void say(struct catalog *catalog, const char *key, char *sentence) {
    catalog_set_fact(catalog, key, sentence);
    free(sentence);
}

static void note_unknown(const struct snapshot *snapshot) {
    struct buffer names = {0};
    uint64_t total = 0, named = 0;
    for (uint64_t word = 1; named < snapshot->unknown.count && word < snapshot->words.strings.count; word++) {
        uint64_t count = map_get(&snapshot->unknown, word);
        total += count;
        if (count && named++ < MOST_NAMED)
            buffer_print(&names, "%s'%.40s' (%" PRIu64 ")", names.size ? ", " : "",
                         catalog_string(&snapshot->words, word), count);
    }
    if (total) {
        catalog_set_fact_integer(snapshot->catalog, "import.ignored", (int64_t)total);
        say(snapshot->catalog, FACT_WARNING_PREFIX "unknown",
            text_format("Ignored %" PRIu64 " unknown %s, perhaps from a newer PyTorch: %s%s.", total,
                        total == 1 ? "key or action" : "keys and actions", buffer_text(&names),
                        named > MOST_NAMED ? " and others" : ""));
    }
    buffer_clear(&names);
}

static void note_history(const struct snapshot_import *import) {
    struct catalog *catalog = import->snapshot.catalog;
    const char *type = device_type_name(import->snapshot.first_device);
    if (import->snapshot.first_device == DEVICE_FIRST_PRIVATE) type = "npu";
    const struct tracker *tracker = trace_stream_tracker(import->inference.stream);
    if (!import->event_count && !tracker->position)
        catalog_set_fact(catalog, FACT_WARNING_PREFIX "history",
                         "This snapshot has no memory events and no segments: nothing had been allocated on a GPU.");
    else if (!import->event_count)
        say(catalog, FACT_UNSEEN_HISTORY,
            text_format("This snapshot has no memory events, so its peak is only what was live when it was taken. "
                        "Call torch.%s.memory._record_memory_history() at the start, or record with memcap.",
                        type));
    else if (!import->has_failure && !import->backward_passes && import->inference.root_calls < 2 &&
             import->born_bytes < import->older_bytes / LITTLE_ONE_IN)
        say(catalog, FACT_UNSEEN_HISTORY,
            text_format("This snapshot's history has only %" PRIu64 " event%s, so it shows little but what was live "
                        "when it was taken, and the run may have peaked higher. Call "
                        "torch.%s.memory._record_memory_history() at the start, with a large max_entries, or record "
                        "with memcap.",
                        import->event_count, text_plural(import->event_count), type));
    else if (!import->has_stacks && catalog->frames.count <= 1)
        say(catalog, FACT_WARNING_PREFIX "history",
            text_format("This snapshot has no stacks, so lines, modules and phases are unknown. Call "
                        "torch.%s.memory._record_memory_history() with its defaults, or record with memcap.",
                        type));
}

static void note_gaps(const struct snapshot_import *import) {
    struct catalog *catalog = import->snapshot.catalog;
    if (import->pending_bytes)
        say(catalog, FACT_WARNING_PREFIX "pending",
            text_format("Another %s had been freed and was waiting for other streams; it is not counted as allocated.",
                        size_text(import->pending_bytes, UNIT_AUTO).text));
    uint64_t faults = import->snapshot.malformed + import->contradictions + import->latecomers.count;
    if (faults)
        say(catalog, FACT_INEXACT_PREFIX "history",
            text_format("The snapshot's history has gaps: %" PRIu64
                        " of its entries %s incomplete or at odds with the rest.",
                        faults, faults == 1 ? "is" : "are"));
}

static void note_facts(const struct snapshot_import *import) {
    const struct snapshot *snapshot = &import->snapshot;
    struct catalog *catalog = snapshot->catalog;
    catalog_set_fact(catalog, FACT_ORIGIN, "snapshot");
    catalog_set_fact(catalog, FACT_SIZE_BASIS, "requested");
    catalog_set_fact(catalog, FACT_ALLOCATOR_SETTINGS, catalog_string(&snapshot->words, snapshot->settings));
    catalog_set_fact(
        catalog, FACT_INFERRED,
        catalog->modules.count
            ? "Phases, iterations, categories and modules are inferred from the snapshot's stacks. A module "
              "is named FILE@LINE: the file of its forward, and the line that calls it."
            : "Phases, iterations and categories are inferred from the snapshot's stacks, which show no "
              "module's forward. Record with memcap to see modules.");
    catalog_set_fact_integer(catalog, import->first_time ? FACT_WALL_CLOCK : FACT_NO_TIMES,
                             import->first_time ? (int64_t)import->first_time : 1);
    note_unknown(snapshot);
    note_history(import);
    note_gaps(import);
}

bool snapshot_import(struct source *source, struct trace_writer *writer, struct error *error) {
    struct trace_stream *stream = trace_writer_add_process(writer);
    struct catalog *catalog = trace_stream_catalog(stream);
    struct snapshot_import import = {.places = {catalog, true}, .inference = {stream}};
    bool done = snapshot_read(&import.snapshot, source, catalog, error) && snapshot_start(&import, error);
    if (done) {
        snapshot_write_history(&import);
        note_facts(&import);
    }
    done = spool_check(&import.snapshot.rows, error) && done;
    snapshot_clear(&import.snapshot);
    places_clear(&import.places);
    inference_clear(&import.inference);
    map_clear(&import.streams);
    map_clear(&import.backward_sizes);
    array_clear(&import.latecomers);
    return done;
}
