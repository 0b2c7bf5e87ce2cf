/* What became of a loop's piles once it was over: results that are gathered for a use are no leak. */
#include "analyze/measure/leaks/leak.h"
#include "analyze/replay/replay.h"
#include "analyze/replay/user_lines.h"

enum { WATCHED_EVENTS = 1 << 15 };

struct follower {
    struct leaks *leaks;
    const struct scope *scope;
    const struct loop *loop;
    struct user_lines user_lines;
    struct map places; /* from a site's key to its leak's index, plus 1 */
};

static struct leak *leak_of(struct follower *follower, const struct block *block) {
    if (block->device != follower->scope->device) return NULL;
    uint64_t place = map_get(&follower->places, user_lines_key(&follower->user_lines, block->stack));
    return place ? &follower->leaks->items[place - 1] : NULL;
}

/* As torch.cat() or torch.stack() of them all would be, give or take the last one. */
static bool is_their_join(const struct leak *leak, const struct block *block) {
    uint64_t distance = MAXIMUM(block->size, leak->held) - MINIMUM(block->size, leak->held);
    return !block->module && block->size > 2 * leak->rate && distance <= MAXIMUM(leak->rate, leak->held / 16);
}

static void watch_for_uses(struct follower *follower, struct replay *replay) {
    const struct loop_turn *last = array_last(&follower->loop->turns);
    bool has_moved_on = false; /* to training, after which a block of that size is chance */
    for (const struct step *step; (step = replay_next_until(replay, last->last + WATCHED_EVENTS));) {
        uint16_t training = CALL_GRAD_ENABLED | CALL_HAS_PARAMETERS;
        has_moved_on |= step->kind == STEP_ENTER && (step->running->activity.flags & training) == training;
        const struct block *block = step->holding ? &step->holding->block : NULL;
        if (!block) continue;
        struct leak *used = step->event->kind == EVENT_CALL_INPUT ? leak_of(follower, block) : NULL;
        if (used && used->cause == LEAK_TENSOR && block->birth < last->first) used->joined = true;
        if (has_moved_on || step->kind != STEP_BIRTH || block->phase == PHASE_BACKWARD ||
            block->phase == PHASE_OPTIMIZER || block->roles.count || block->marks & BLOCK_PASSED_TO_ROOT)
            continue;
        array_each (leak, follower->leaks) leak->joined |= leak->cause == LEAK_TENSOR && is_their_join(leak, block);
    }
}

static void release_those_gone(struct follower *follower, const struct moment *moment) {
    uint64_t *left = memory_zeroed(follower->leaks->count, sizeof *left);
    moment_each_holding (holding, moment) {
        const struct leak *leak = leak_of(follower, &holding->block);
        if (leak && (holding->block.birth <= leak->position || leak->cause == LEAK_GROWING_BUFFER))
            left[leak - follower->leaks->items] += holding->block.size;
    }
    for (size_t i = 0; i < follower->leaks->count; i++)
        follower->leaks->items[i].released |= left[i] < follower->leaks->items[i].held / 2;
    free(left);
}

/* A loop that follows a model's use, calls none, and has no more turns than there are weights. */
static bool walks_the_weights(const struct loop *loop, const struct moment *moment) {
    if (loop->kind != LOOP_REQUEST || loop->passes || !loop->turns.items[0].iteration) return false;
    uint64_t weights = 0;
    moment_each_holding (holding, moment) weights += holding_main_share(holding)->category <= CATEGORY_BUFFER;
    return loop->count <= weights;
}

static bool model_lives_on(const struct levels *before, const struct levels *after) {
    uint64_t parameters = before->categories[CATEGORY_PARAMETER];
    return parameters ? after->categories[CATEGORY_PARAMETER] > parameters / 2 : after->allocated > 0;
}

/* A loop that renews each piece of some state makes a pile too, while the old one shrinks. */
static void drop_replacements(struct leaks *leaks, const struct scope *scope, const struct loop *loop) {
    size_t side = scope->device != DEVICE_CPU, kept = 0;
    uint64_t first = loop->turns.items[0].levels[side], last = array_last(&loop->turns)->levels[side];
    array_each (leak, leaks) {
        if (loop->kind != LOOP_REQUEST || leak->released || last > first + leak->held / 4) leaks->items[kept++] = *leak;
    }
    leaks->count = kept;
}

bool loop_ended_in_failure(const struct scope *scope, const struct loop *loop) {
    const struct loop_turn *last = array_last(&loop->turns);
    array_each (failure, &scope->survey->failures) {
        if (failure->event.device != scope->device) continue;
        uint64_t position = failure->instant.position;
        if (position > last->first && position <= last->last + (last->last - last->first)) return true;
    }
    return false;
}

/* When a program's main function returns, everything goes, leaks too. So a pile counts as let go only if work went on
 * without it, or if the loop was the last work and the model outlived the pile. */
void fate_follow(struct leaks *leaks, const struct scope *scope, const struct loop *loop) {
    drop_replacements(leaks, scope, loop);
    /* What a program lets go of once it has run out of memory was not gathered for a use. */
    if (!leaks->count || loop_ended_in_failure(scope, loop)) return;
    const struct survey *whole = survey_of(scope->process);
    struct follower follower = {leaks, scope, loop, {scope->process}};
    struct replay *replay = replay_create(scope->process);
    const struct loop_turn *last = array_last(&loop->turns);
    for (size_t i = 0; i < leaks->count; i++) map_put(&follower.places, leaks->items[i].key, i + 1);
    const struct moment *after_loop = replay_seek_after(replay, last->last);
    struct levels before = after_loop->devices[scope->device];
    bool of_weights = walks_the_weights(loop, after_loop);
    array_each (leak, leaks) leak->of_weights = of_weights;
    /* What piles up through one epoch after another was not gathered for one use, even if each epoch joins it. */
    if (!(scope->process->trace->flags & CHUNK_HAS_STEP) || loop->turns.items[0].iteration == last->iteration)
        watch_for_uses(&follower, replay);
    release_those_gone(&follower, replay_seek_after(replay, MAXIMUM(whole->loops.last_birth, last->last)));
    bool is_last_work = whole->end.context.iteration <= last->iteration + 1;
    const struct moment *end = replay_seek_after(replay, whole->end.position);
    if (is_last_work && model_lives_on(&before, &end->devices[scope->device])) release_those_gone(&follower, end);
    replay_close(replay);
    map_clear(&follower.user_lines.keys);
    map_clear(&follower.places);
}
