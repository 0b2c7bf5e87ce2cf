#include "analyze/replay/retries.h"

enum { MOST_HALVINGS = 64, RETRY_EVENTS = 1 << 12 };

/* Failures in a row, each smaller than the last, and then the block that was granted. */
struct attempt {
    uint64_t positions[MOST_HALVINGS];
    size_t count;
    struct event request; /* the last */
    const struct holding *granted;
};

struct finder {
    struct map *retried;
    struct attempt attempts[DEVICE_COUNT];
    ARRAY(struct failure) failures;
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
        *array_push(&finder->failures) = (struct failure){*instant, *event};
        if (!asks_for_less(attempt, event) || attempt->count == MOST_HALVINGS) attempt->count = 0;
        if (event->device && phase_is_pass(instant->context.phase))
            attempt->positions[attempt->count++] = instant->position;
        attempt->request = *event;
        attempt->granted = NULL;
    } else if (step->kind == STEP_BIRTH) {
        if (!asks_for_less(attempt, event)) attempt->count = 0;
        attempt->granted = step->holding;
    } else if (step->kind == STEP_DEATH && step->holding == attempt->granted) {
        while (attempt->count) map_put(finder->retried, attempt->positions[--attempt->count], 1);
    } else if (step->kind == STEP_ENTER || step->kind == STEP_EXIT) {
        for (unsigned device = 0; device < DEVICE_COUNT; device++) finder->attempts[device].count = 0;
    }
}

/* Walks only the chunks that hold a failure, and a little beyond. */
bool retries_find(const struct process *process, uint64_t first, struct map *retried, struct failure *last) {
    struct finder *finder = memory_zeroed(1, sizeof *finder);
    struct replay *replay = replay_create(process);
    finder->retried = retried;
    array_each (described, &process->trace->events) {
        const struct chunk *chunk = &described->chunk;
        if (!(chunk->flags & CHUNK_HAS_OUT_OF_MEMORY) || chunk->position < first) continue;
        const struct moment *now = replay_seek(replay, MAXIMUM(chunk->position, replay_position(replay)));
        for (const struct step *step;
             (step = replay_next_until(replay, chunk->position + chunk->count + RETRY_EVENTS));)
            follow(finder, step, &now->instant);
    }
    size_t count = finder->failures.count;
    while (count && map_get(retried, finder->failures.items[count - 1].instant.position)) count--;
    if (count && last) *last = finder->failures.items[count - 1];
    array_clear(&finder->failures);
    replay_close(replay);
    free(finder);
    return count;
}
