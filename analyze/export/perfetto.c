#include "analyze/export/perfetto.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum track { TRACK_ITERATIONS = 1, TRACK_PHASES, TRACK_FIRST_THREAD };
enum { FLUSH_BYTES = 1 << 16 };

struct perfetto {
    FILE *stream;
    struct buffer text;
    uint64_t count;
    int64_t earliest; /* wall clock, which lines up processes of different files */

    const struct process *process;
    const struct moment *moment;
    unsigned id;
    uint64_t offset;
    bool wanted[DEVICE_COUNT];
    struct levels written[DEVICE_COUNT];
    ARRAY(uint32_t) depths; /* 1 + the open slices of each thread that has a track */
    struct context context;
    bool has_context;
};

/* Leaves the event open, for more fields. */
static void begin_event(struct perfetto *perfetto, char kind, unsigned track, const char *name) {
    struct buffer *text = &perfetto->text;
    if (text->size >= FLUSH_BYTES) {
        fwrite(text->bytes, 1, text->size, perfetto->stream);
        text->size = 0;
    }
    buffer_print(text, "%s{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"ts\":%" PRIu64, perfetto->count++ ? "},\n" : "", kind,
                 perfetto->id, track, perfetto->offset + perfetto->moment->instant.time);
    if (!name) return;
    buffer_print(text, ",\"name\":");
    display_quote(text, name);
}

static void put_label(struct perfetto *perfetto, const char *what, unsigned track, const char *label) {
    begin_event(perfetto, 'M', track, what);
    buffer_print(&perfetto->text, ",\"args\":{\"name\":");
    display_quote(&perfetto->text, label);
    buffer_print(&perfetto->text, "}");
}

static void put_counter(struct perfetto *perfetto, unsigned device, const char *name, uint64_t bytes,
                        uint64_t *written) {
    if (bytes == *written) return;
    *written = bytes;
    begin_event(perfetto, 'C', 0, NULL);
    buffer_print(&perfetto->text, ",\"name\":\"%s %s\",\"args\":{\"bytes\":%" PRIu64 "}", device_name(device), name,
                 bytes);
}

static void put_counters(struct perfetto *perfetto, unsigned device) {
    if (device >= DEVICE_COUNT || !perfetto->wanted[device]) return;
    const struct levels *now = &perfetto->moment->devices[device];
    struct levels *written = &perfetto->written[device];
    put_counter(perfetto, device, "allocated", now->allocated, &written->allocated);
    put_counter(perfetto, device, "reserved", now->reserved, &written->reserved);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        put_counter(perfetto, device, category_name(category), now->categories[category],
                    &written->categories[category]);
}

static void enter(struct perfetto *perfetto, const struct running *running) {
    static const char *const passes[PASS_COUNT] = {"forward", "backward", "recompute"};
    if (running->repeats || !running->node) return;
    if (running->thread >= perfetto->depths.count) array_resize(&perfetto->depths, (size_t)running->thread + 1);
    uint32_t *depth = &perfetto->depths.items[running->thread];
    if (!*depth) {
        char label[40];
        snprintf(label, sizeof label, "modules, thread %u", running->thread);
        put_label(perfetto, "thread_name", TRACK_FIRST_THREAD + running->thread, label);
    }
    *depth = MAXIMUM(*depth, 1) + 1;
    begin_event(perfetto, 'B', TRACK_FIRST_THREAD + running->thread, node_name(perfetto->process, running->node));
    buffer_print(&perfetto->text, ",\"cat\":\"%s\"", passes[running->activity.pass]);
}

static void leave(struct perfetto *perfetto, uint32_t thread) {
    if (thread >= perfetto->depths.count || perfetto->depths.items[thread] < 2) return;
    perfetto->depths.items[thread]--;
    begin_event(perfetto, 'E', TRACK_FIRST_THREAD + thread, NULL);
}

static void end_slices(struct perfetto *perfetto) {
    for (uint32_t thread = 0; thread < perfetto->depths.count; thread++)
        while (perfetto->depths.items[thread] > 1) leave(perfetto, thread);
    if (!perfetto->has_context) return;
    perfetto->has_context = false;
    begin_event(perfetto, 'E', TRACK_ITERATIONS, NULL);
    begin_event(perfetto, 'E', TRACK_PHASES, NULL);
}

static void follow_context(struct perfetto *perfetto) {
    const struct context *now = &perfetto->moment->instant.context, *was = &perfetto->context;
    if (!process_knows_phases(perfetto->process)) return;
    if (!perfetto->has_context || now->iteration != was->iteration) {
        char name[40] = "set-up";
        if (now->iteration) snprintf(name, sizeof name, "iteration %u", now->iteration);
        if (perfetto->has_context) begin_event(perfetto, 'E', TRACK_ITERATIONS, NULL);
        begin_event(perfetto, 'B', TRACK_ITERATIONS, name);
    }
    if (!perfetto->has_context || now->phase != was->phase) {
        if (perfetto->has_context) begin_event(perfetto, 'E', TRACK_PHASES, NULL);
        begin_event(perfetto, 'B', TRACK_PHASES, phase_name(now->phase));
    }
    perfetto->context = *now;
    perfetto->has_context = true;
}

/* Spans need not nest, so they are asynchronous slices, paired by their names. */
static void put_span(struct perfetto *perfetto, const struct event *event, char kind) {
    bool is_microbatch = event->kind == EVENT_MICROBATCH_BEGIN || event->kind == EVENT_MICROBATCH_END;
    const char *label = catalog_string(perfetto->process->catalog, event->label.name);
    char *name = is_microbatch ? text_format("stage %u %s", event->stage, label) : memory_string(label);
    begin_event(perfetto, kind, 0, name);
    buffer_print(&perfetto->text, ",\"cat\":\"span\",\"id2\":{\"local\":\"0x%" PRIx64 "\"}",
                 map_hash(name, strlen(name)) >> 16);
    if (is_microbatch) buffer_print(&perfetto->text, ",\"args\":{\"microbatch\":%" PRIu64 "}", event->label.number);
    free(name);
}

static void put_open_spans(struct perfetto *perfetto, char kind) {
    array_each (bracket, &perfetto->moment->brackets) {
        if (bracket->kind != EVENT_COLLECT_BEGIN) put_span(perfetto, bracket, kind);
    }
}

static void put_event(struct perfetto *perfetto, const struct event *event) {
    if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_MICROBATCH_BEGIN) put_span(perfetto, event, 'b');
    if (event->kind == EVENT_SPAN_END || event->kind == EVENT_MICROBATCH_END) put_span(perfetto, event, 'e');
    if (event->kind != EVENT_OUT_OF_MEMORY) return;
    begin_event(perfetto, 'i', TRACK_PHASES, "out of memory");
    buffer_print(&perfetto->text, ",\"s\":\"p\",\"args\":{\"device\":\"%s\",\"requested\":%" PRIu64 "}",
                 device_name(event->device), event->size);
}

static void put_step(struct perfetto *perfetto, const struct step *step) {
    if (step->kind == STEP_RESTART) {
        end_slices(perfetto);
        array_each (running, &perfetto->moment->running) enter(perfetto, running);
        for (unsigned device = 0; device < DEVICE_COUNT; device++) put_counters(perfetto, device);
    }
    follow_context(perfetto);
    if (step->kind == STEP_ENTER) enter(perfetto, step->running);
    if (step->kind == STEP_EXIT && !step->running->repeats && step->running->node)
        leave(perfetto, step->running->thread);
    if (step->kind == STEP_EVENT) put_event(perfetto, step->event);
    if (step->kind != STEP_WITHDRAW)
        put_counters(perfetto, step->holding ? step->holding->block.device : step->event->device);
}

static int64_t wall_clock_of(const struct process *process) {
    return MAXIMUM(catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0), 0);
}

static void put_process(struct perfetto *perfetto, const struct scope *scope) {
    const struct process *process = perfetto->process = scope->process;
    struct replay *replay = replay_open(process, scope->range.first);
    perfetto->moment = replay_moment(replay);
    perfetto->id++;
    perfetto->offset = (uint64_t)(wall_clock_of(process) - perfetto->earliest);
    perfetto->depths.count = 0;
    memset(perfetto->written, 0, sizeof perfetto->written);
    char *label =
        text_format("rank %d%s%s", process->rank, process->host ? " on " : "", process->host ? process->host : "");
    put_label(perfetto, "process_name", 0, label);
    put_label(perfetto, "thread_name", TRACK_ITERATIONS, "iterations");
    put_label(perfetto, "thread_name", TRACK_PHASES, "phases");
    free(label);
    put_open_spans(perfetto, 'b');
    for (const struct step *step; (step = replay_next_until(replay, scope->range.last));) put_step(perfetto, step);
    end_slices(perfetto);
    put_open_spans(perfetto, 'e');
    replay_close(replay);
}

void export_perfetto(const struct scopes *scopes, FILE *stream) {
    struct perfetto perfetto = {.stream = stream, .earliest = INT64_MAX};
    array_each (scope, scopes) perfetto.earliest = MINIMUM(perfetto.earliest, wall_clock_of(scope->process));
    buffer_print(&perfetto.text, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n");
    for (size_t i = 0; i < scopes->count; i++) {
        const struct scope *scope = &scopes->items[i];
        perfetto.wanted[scope->device] = true;
        if (i + 1 < scopes->count && scope[1].process == scope->process) continue;
        put_process(&perfetto, scope);
        memset(perfetto.wanted, 0, sizeof perfetto.wanted);
    }
    buffer_print(&perfetto.text, "%s\n]}\n", perfetto.count ? "}" : "");
    fwrite(perfetto.text.bytes, 1, perfetto.text.size, stream);
    buffer_clear(&perfetto.text);
    array_clear(&perfetto.depths);
}
