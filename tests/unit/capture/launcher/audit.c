/* Checks a trace of counter.c: audit TRACE. For each process, it prints a line of JSON: how many events of each thread
 * came in their order, how many numbers were skipped or came out of order, and how many were said to be lost. */
#include "formats/event/facts.h"
#include "formats/trace/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_THREADS = 64 };

struct tally {
    uint64_t next[MOST_THREADS], seen[MOST_THREADS];
    uint64_t skipped, disordered, lost;
};

static void count(struct tally *tally, const struct event *event) {
    if (event->kind == EVENT_LOST) {
        tally->lost += event->size;
    } else if (event->thread >= MOST_THREADS || event->size < tally->next[event->thread]) {
        tally->disordered++;
    } else {
        tally->skipped += event->size - tally->next[event->thread];
        tally->next[event->thread] = event->size + 1;
        tally->seen[event->thread]++;
    }
}

static void audit(const struct trace_process *process) {
    struct tally tally = {0};
    struct trace_cursor *cursor = trace_cursor_open(process, 0);
    for (struct event_batch batch; trace_cursor_next(cursor, &batch);)
        for (size_t i = 0; i < batch.count && !batch.restated; i++) count(&tally, &batch.events[i]);
    trace_cursor_close(cursor);

    const char *ended = catalog_fact(&process->catalog, FACT_ENDED);
    printf("{\"ended\": \"%s\", \"skipped\": %" PRIu64 ", \"disordered\": %" PRIu64 ", \"lost\": %" PRIu64
           ", \"seen\": [",
           ended ? ended : "unknown", tally.skipped, tally.disordered, tally.lost);
    for (size_t i = 0; i < MOST_THREADS; i++) printf("%s%" PRIu64, i ? ", " : "", tally.seen[i]);
    printf("]}\n");
}

int main(int word_count, char **words) {
    struct error error = {"usage: audit TRACE"};
    struct trace_reader *reader = word_count == 2 ? trace_reader_open(open(words[1], O_RDONLY), &error) : NULL;
    if (!reader) {
        fprintf(stderr, "audit: %s\n", error.message);
        return 2;
    }
    for (size_t i = 0; i < trace_reader_process_count(reader); i++) audit(trace_reader_process(reader, i));
    struct trace_damage damage = trace_reader_damage(reader);
    trace_reader_close(reader);
    return damage.skipped_bytes || damage.bad_chunks;
}
