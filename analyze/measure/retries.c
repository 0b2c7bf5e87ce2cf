#include "analyze/measure/retries.h"

#include "analyze/replay/replay.h"

enum { MOST_HALVINGS = 64, RETRY_EVENTS = 1 << 12 };

/* Failures in a row, each smaller than the last, and then the block that was granted. */
struct attempt {
    uint64_t positions[MOST_HALVINGS];
    size_t count;
    struct event request; /* the last */
    const struct holding *granted;
};

struct finder {
    struct map *positions;
    struct attempt attempts[DEVICE_COUNT];
    size_t failures, retried;
};

static bool asks_for_less(const struct attempt *attempt, const struct event *event) {
    return attempt->count && !attempt->granted && event->stack == attempt->request.stack &&
           event->thread == attempt->request.thread && event->size < attempt->request.size;
}

static void follow(struct finder *finder, const struct step *step, const struct instant *instant) {
    const struct event *event = step->event;
    struct attempt *attempt = &finder->attempts[event->device];
    if (step->kind == STEP_RESTART) {
        memset(finder->attempts, 0, sizeof finder->attempts);
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        finder->failures++;
        if (!asks_for_less(attempt, event) || attempt->count == MOST_HALVINGS) attempt->count = 0;
        if (event->device && phase_is_pass(instant->context.phase))
            attempt->positions[attempt->count++] = instant->position;
        attempt->request = *event;
        attempt->granted = NULL;
    } else if (step->kind == STEP_BIRTH) {
        if (!asks_for_less(attempt, event)) attempt->count = 0;
        attempt->granted = step->holding;
    } else if (step->kind == STEP_DEATH && step->holding == attempt->granted) {
        finder->retried += attempt->count;
        while (attempt->count) map_put(finder->positions, attempt->positions[--attempt->count], 1);
    } else if (step->kind == STEP_ENTER || step->kind == STEP_EXIT) {
        for (unsigned device = 0; device < DEVICE_COUNT; device++) finder->attempts[device].count = 0;
    }
}

/* Walks only the chunks that hold a failure, and a little beyond. Returns whether some failure was not retried. */
static bool walk(const struct process *process, struct map *positions, bool stops_at_first) {
    struct finder *finder = memory_zeroed(1, sizeof *finder);
    struct replay *replay = replay_create(process);
    finder->positions = positions;
    array_each (described, &process->trace->events) {
        const struct chunk *chunk = &described->chunk;
        if (!(chunk->flags & CHUNK_HAS_OUT_OF_MEMORY)) continue;
        if (chunk->position > replay_position(replay) && stops_at_first && finder->failures > finder->retried) break;
        const struct moment *now = replay_seek(replay, MAXIMUM(chunk->position, replay_position(replay)));
        for (const struct step *step;
             (step = replay_next_until(replay, chunk->position + chunk->count + RETRY_EVENTS));)
            follow(finder, step, &now->instant);
    }
    /* Damage can hide the failure that a descriptor speaks of. */
    bool ran_out = finder->failures > finder->retried || !finder->failures;
    replay_close(replay);
    free(finder);
    return ran_out;
}

void retries_find(const struct process *process, struct map *positions) { walk(process, positions, false); }

bool process_ran_out(const struct process *process) {
    if (!(process->trace->flags & CHUNK_HAS_OUT_OF_MEMORY)) return false;
    struct map positions = {0};
    bool ran_out = walk(process, &positions, true);
    map_clear(&positions);
    return ran_out;
}
