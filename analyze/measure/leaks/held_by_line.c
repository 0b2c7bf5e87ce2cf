#include "analyze/measure/leaks/held_by_line.h"

#include "analyze/replay/replay.h"
#include "analyze/replay/stacks.h"
#include "analyze/replay/user_lines.h"

enum {
    LONG_EVENTS = 1 << 21, /* past this, each count costs a seek */
    COUNTS_WHEN_LONG = 10,
    WALKED_EVENTS = 1 << 15, /* of a turn's start, searched for the model's inputs */
    MOST_STATE = 4,          /* times the parameters */
    CPU_SCALAR_BYTES = 64,
    CUDA_SCALAR_BYTES = 512,
};

struct counter {
    struct held_by_line *by_line;
    const struct scope *scope;
    const struct loop *loop;
    uint64_t last_number, first_parameters;
    struct user_lines user_lines;
    struct map places;        /* from a site's key to its index, plus 1 */
    struct map intermediates; /* their births */
};

bool held_by_line_is_scalar(const struct scope *scope, uint64_t size) {
    return size <= (device_has_caching_allocator(scope->device) ? CUDA_SCALAR_BYTES : CPU_SCALAR_BYTES);
}

static bool is_counted(const struct counter *counter, const struct holding *holding, const struct levels *levels) {
    enum category category = holding_main_share(holding)->category;
    uint64_t parameters = levels->categories[CATEGORY_PARAMETER];
    bool are_trials = counter->loop->kind == LOOP_TRIAL;
    if (category == CATEGORY_WORKSPACE || holding->block.marks & BLOCK_PREEXISTING) return false;
    /* Gradients appear as layers are unfrozen or first used, but a healthy model has only one set. */
    if (category == CATEGORY_GRADIENT)
        return levels->categories[category] > parameters || (are_trials && parameters > counter->first_parameters);
    if (are_trials || (category != CATEGORY_OPTIMIZER && holding->block.phase != PHASE_OPTIMIZER)) return true;
    /* So does state, which PyTorch's own optimizers bound. Another optimizer, or a hook, may keep a piece of each step,
     * and in a dump that looks like state. */
    return stack_frame_kind(counter->scope->process, holding->block.stack) != FILE_TORCH &&
           (category != CATEGORY_OPTIMIZER || levels->categories[category] > MOST_STATE * parameters);
}

static void describe(const struct counter *counter, struct held_site *site, const struct holding *holding, bool old) {
    const struct tree *tree = &counter->scope->process->tree;
    const struct block *block = &holding->block;
    const struct share *share = holding_main_share(holding);
    if (site->described_old && !old) return; /* blocks come in order of birth */
    site->described_old = old;
    site->node = site->largest ? tree_common(tree, site->node, share->node) : share->node;
    if (block->size >= site->largest) site->stack = block->stack;
    site->largest = MAXIMUM(site->largest, block->size);
    if (block->marks & BLOCK_GRAD_ENABLED) site->with_graph += block->size;
    if (share->category == CATEGORY_INPUT) site->inputs += block->size;
    bool is_scalar = held_by_line_is_scalar(counter->scope, block->size);
    site->has_scalar |= is_scalar;
    site->has_weights |= share->category <= CATEGORY_OPTIMIZER && share->category != CATEGORY_BUFFER;
    site->has_batch |= !is_scalar && block->marks & BLOCK_OUTSIDE_MODULES;
    site->has_intermediate |= map_get(&counter->intermediates, block->birth);
}

static void date(const struct counter *counter, struct held_site *site, uint64_t birth) {
    size_t count = 0;
    while (count < counter->by_line->count && counter->by_line->counts[count].turn.last < birth) count++;
    site->generations[count]++;
    uint64_t age = counter->last_number - loop_turn_at(counter->loop, birth);
    if (age < LOOP_RECENT_TURNS) site->recent_turns |= 1U << age;
}

static struct held_site *site_of(struct counter *counter, uint32_t stack) {
    uint64_t key = user_lines_key(&counter->user_lines, stack), place = map_get(&counter->places, key);
    if (!place) {
        array_push(&counter->by_line->sites)->key = key;
        map_put(&counter->places, key, place = counter->by_line->sites.count);
    }
    return &counter->by_line->sites.items[place - 1];
}

static void count_blocks(struct counter *counter, const struct moment *moment, bool is_last) {
    const struct scope *scope = counter->scope;
    const struct levels *levels = &moment->devices[scope->device];
    size_t index = counter->by_line->count;
    const struct held_count *count = &counter->by_line->counts[index];
    if (!index) counter->first_parameters = levels->categories[CATEGORY_PARAMETER];
    moment_each_holding (holding, moment) {
        const struct block *block = &holding->block;
        if (block->device != scope->device || !is_counted(counter, holding, levels) ||
            !tree_contains(&scope->process->tree, scope->root, holding_main_share(holding)->node))
            continue;
        struct held_site *site = site_of(counter, block->stack);
        struct held_amount *amount = &site->amounts[index];
        bool old = block->birth < count->turn.first;
        amount->bytes += block->size;
        amount->blocks++;
        amount->requested += block_asked_for(block);
        amount->old_bytes += old ? block->size : 0;
        amount->old_blocks += old;
        amount->young_bytes += !index || block->birth > count[-1].turn.last ? block->size : 0;
        if (!is_last) continue;
        site->only_marks = amount->blocks == 1 && block->birth == count->turn.last;
        describe(counter, site, holding, old);
        date(counter, site, block->birth);
    }
}

/* The births of the running call's latest line, which prove to be intermediates once another line allocates. */
struct latest_line {
    ARRAY(uint64_t) births;
    uint32_t stack;
};

static void note_birth(struct counter *counter, struct latest_line *latest, const struct block *block) {
    if (block->stack != latest->stack) {
        array_each (birth, &latest->births) map_put(&counter->intermediates, *birth, 1);
        latest->births.count = 0;
    }
    latest->stack = block->stack;
    *array_push(&latest->births) = block->birth;
}

/* A dump does not size a model's arguments, and a request may call no model: there, what marks it stands in. */
static void walk_turn(struct counter *counter, struct replay *replay, struct held_count *count) {
    uint64_t first = MAXIMUM(count->turn.first, counter->scope->range.first), inferred = 0;
    const struct moment *now = replay_seek(replay, first);
    struct latest_line latest = {0};
    counter->by_line->last_peak = 0;
    for (const struct step *step;
         (step = replay_next_until(replay, MINIMUM(count->turn.last, first + WALKED_EVENTS)));) {
        if (step->event->kind == EVENT_CALL_INPUT) count->input = MAXIMUM(count->input, step->event->size);
        if (step->kind == STEP_EXIT && now->running.count == 1) latest.births.count = 0;
        if (step->kind != STEP_BIRTH) continue;
        const struct block *block = &step->holding->block;
        counter->by_line->last_peak =
            MAXIMUM(counter->by_line->last_peak, now->devices[counter->scope->device].allocated);
        if (block->module && block->phase == PHASE_FORWARD) {
            note_birth(counter, &latest, block);
            count->work += block_asked_for(block);
        }
        if (holding_main_share(step->holding)->category == CATEGORY_INPUT ||
            (counter->loop->kind == LOOP_REQUEST && block->birth == count->turn.last))
            inferred = MAXIMUM(inferred, block->size);
    }
    if (!count->input) count->input = inferred;
    array_clear(&latest.births);
}

void held_by_line_take(struct held_by_line *by_line, const struct scope *scope, const struct loop *loop, size_t first,
                       size_t last) {
    const struct loop_turn *turns = loop->turns.items;
    size_t most = turns[last].last - turns[first].last > LONG_EVENTS ? COUNTS_WHEN_LONG : HELD_MOST_COUNTS;
    size_t counts = MINIMUM(last - first + 1, most);
    struct counter counter = {by_line, scope, loop, turns[last].number, .user_lines = {scope->process}};
    struct replay *replay = replay_create(scope->process);
    held_by_line_clear(by_line);
    for (; by_line->count < counts; by_line->count++) {
        struct held_count *count = &by_line->counts[by_line->count];
        *count = (struct held_count){turns[first + (last - first) * by_line->count / MAXIMUM(counts - 1, 1)]};
        walk_turn(&counter, replay, count);
        count_blocks(&counter, replay_seek_after(replay, count->turn.last), by_line->count + 1 == counts);
    }
    size_t kept = 0;
    array_each (site, &by_line->sites) {
        if (site->amounts[counts - 1].blocks) by_line->sites.items[kept++] = *site;
    }
    by_line->sites.count = kept;
    replay_close(replay);
    map_clear(&counter.user_lines.keys);
    map_clear(&counter.places);
    map_clear(&counter.intermediates);
}

void held_by_line_clear(struct held_by_line *by_line) {
    array_clear(&by_line->sites);
    by_line->count = 0;
}
