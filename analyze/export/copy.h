/* Writes a process again, whole or in part, as a sound trace. Each part begins with the state that it starts from,
 * and what damage took becomes a count of lost events. */
#pragma once

#include "analyze/replay/scope.h"
#include "formats/trace/writer.h"

/* Changes what is copied. `begin` fills the empty catalog, in which frames and modules must keep their ids. */
struct copy_editor {
    void (*begin)(void *owner, const struct process *process, struct catalog *catalog);
    void (*edit_event)(void *owner, struct event *event);
    /* Changes the names and texts of a record's fields, which must last until the next call. False drops it. */
    bool (*edit_record)(void *owner, const char *topic, struct record_field *fields, size_t count);
    void *owner;
};

struct copy_loss {
    uint64_t events;
    uint64_t from_time, to_time; /* `to_time` is UINT64_MAX where nothing follows */
};

struct copy {
    const struct ranges *ranges;      /* NULL for everything */
    const struct copy_editor *editor; /* or NULL */
    uint64_t most_bytes;              /* it gives up, with no error, once the writer has passed this; 0 for no limit */
    struct progress *progress;        /* counts events; or NULL */

    /* What it did. Release `losses` with array_clear(). */
    uint64_t kept_events;
    ARRAY(struct copy_loss) losses;
};

bool copy_process(struct copy *copy, const struct process *process, struct trace_writer *writer, struct error *error);

/* The run's processes and helpers. Release with array_clear(). */
struct process_list copy_everyone(const struct run *run);
