#include "analyze/replay/ending.h"

#include "analyze/replay/retries.h"
#include "formats/base/parallel.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <signal.h>

enum { EVENTS_AFTER = 1 << 16, SHELL_SIGNAL_STATUS = 128 };

static void read_status(struct ending *ending, const char *text, const char *prefix, enum ending_kind kind) {
    int64_t number;
    if (!text || !text_starts_with(text, prefix) || !text_to_integer(text + strlen(prefix), &number)) return;
    ending->kind = kind;
    ending->number = (int)number;
    ending->name = text;
    ending->failed = number;
}

static struct ending read_facts(const struct process *process) {
    const struct catalog *catalog = process->catalog;
    struct ending ending = {catalog_fact(catalog, FACT_STOPPED) ? ENDING_STOPPED : ENDING_UNKNOWN, .name = "unknown"};
    ending.exception = catalog_fact(catalog, FACT_EXCEPTION);
    ending.failed = ending.exception;
    ending.time = (uint64_t)catalog_fact_integer(catalog, FACT_WALL_CLOCK, 0) +
                  (uint64_t)catalog_fact_integer(catalog, FACT_ENDED_TIME, (int64_t)process->trace->last_time);
    read_status(&ending, catalog_fact(catalog, FACT_ENDED), "exit ", ENDING_EXIT);
    read_status(&ending, catalog_fact(catalog, FACT_ENDED), "signal ", ENDING_SIGNAL);
    ending.killed = ending.number == (ending.kind == ENDING_EXIT ? SHELL_SIGNAL_STATUS + SIGKILL : SIGKILL);
    return ending;
}

/* The most that a run did after a failure. */
enum sequel { SEQUEL_NOTHING, SEQUEL_ALLOCATION, SEQUEL_CALL, SEQUEL_ITERATION };

static enum sequel sequel_of(const struct process *process, const struct failure *failure) {
    uint64_t position = failure->instant.position;
    struct replay *replay = replay_open_after(process, position);
    enum sequel sequel = SEQUEL_NOTHING;
    for (const struct step *step; sequel < SEQUEL_CALL && (step = replay_next_until(replay, position + EVENTS_AFTER));)
        if (step->kind == STEP_BIRTH && step->event->device == failure->event.device)
            sequel = replay_moment(replay)->running.count ? SEQUEL_CALL : SEQUEL_ALLOCATION;
    if (replay_seek_after(replay, POSITION_END)->instant.context.iteration > failure->instant.context.iteration)
        sequel = SEQUEL_ITERATION;
    replay_close(replay);
    return sequel;
}

/* PyTorch raises OutOfMemoryError for a device, and a plain RuntimeError for the host. A `finally` may allocate before
 * either ends the program. A signal comes from elsewhere, as when a launcher stops a rank that waits. */
static enum outcome judge(const struct ending *ending, enum sequel sequel) {
    if (sequel == SEQUEL_ITERATION) return OUTCOME_CAUGHT;
    if (ending_raised(ending, "OutOfMemoryError")) return OUTCOME_FATAL;
    if (sequel == SEQUEL_CALL || (ending->kind == ENDING_EXIT && !ending->failed)) return OUTCOME_CAUGHT;
    bool may_be_its_error = ending->failure.event.device == DEVICE_CPU && ending_raised(ending, "RuntimeError");
    if (sequel == SEQUEL_ALLOCATION) return may_be_its_error ? OUTCOME_UNKNOWN : OUTCOME_CAUGHT;
    return ending->exception || ending->kind == ENDING_EXIT ? OUTCOME_FATAL : OUTCOME_UNKNOWN;
}

/* A long run may fail in every chunk, so the last is tried first. */
static void read_failures(struct ending *ending, const struct process *process) {
    uint64_t last_chunk = 0;
    array_each (described, &process->trace->events) {
        if (described->chunk.flags & CHUNK_HAS_OUT_OF_MEMORY) last_chunk = described->chunk.position;
    }
    struct map retried = {0};
    if (retries_find(process, last_chunk, &retried, &ending->failure) ||
        retries_find(process, 0, &retried, &ending->failure))
        ending->outcome = judge(ending, sequel_of(process, &ending->failure));
    else if (!retried.count) /* damage hides the failure that a descriptor speaks of */
        ending->outcome = OUTCOME_UNKNOWN;
    map_clear(&retried);
}

const struct ending *ending_of(const struct process *process) {
    struct process *keeper = (struct process *)process;
    pthread_mutex_lock(&keeper->ending_lock);
    if (!keeper->ending) {
        keeper->ending = memory_zeroed(1, sizeof *keeper->ending);
        *keeper->ending = read_facts(process);
        if (process->trace->flags & CHUNK_HAS_OUT_OF_MEMORY) read_failures(keeper->ending, process);
    }
    pthread_mutex_unlock(&keeper->ending_lock);
    return keeper->ending;
}

static void prepare(size_t index, void *processes) { ending_of(((struct process **)processes)[index]); }

void ending_prepare(struct process *const *processes, size_t count) { parallel_for(count, prepare, (void *)processes); }
