/* Reads a process into a script. */
#include "analyze/allocator/driver.h"
#include "analyze/predict/script/recomputations.h"
#include "analyze/replay/ending.h"
#include "analyze/replay/scope.h"

enum {
    FIRST_ITERATIONS = 3,  /* always kept: the allocator has mostly settled by then */
    RECORD_ITERATIONS = 3, /* of the later ones that set a new peak, the last few */
    WHOLE_EVENTS = 50000,  /* as many iterations as fit in this are kept too */
    MOST_ACTIONS = 8 << 20,
};

struct loader {
    struct script *script;
    const struct process *process;
    const struct tuning *tuning;
    int device; /* whose blocks are read, or ANY */
    const struct moment *now;
    struct map blocks; /* the live ones, by birth */
    struct map calls;  /* by the position of their entry */
    struct map held;   /* freed blocks that await their release, by address */
    uint64_t time, position;
    uint32_t iteration;
    uint32_t trim_start; /* 1 + the place of the cache's release, while nothing else has followed it */
    uint64_t trim_reserved, reserved[DEVICE_COUNT];
};

static struct action *add(struct loader *loader, const struct event *event, uint32_t block) {
    loader->position = MAXIMUM(loader->position, loader->now->instant.position);
    struct action *action = array_push(&loader->script->actions);
    *action =
        (struct action){*event, block, 0, loader->iteration, loader->now->instant.context.phase, loader->position};
    action->event.time = event->time > loader->time ? event->time - loader->time : 0;
    loader->time = MAXIMUM(loader->time, event->time);
    return action;
}

static bool is_read(const struct loader *loader, const struct block *block) {
    return (loader->device == ANY || loader->device == block->device) && !tuning_has(loader->tuning, block->birth);
}

static uint32_t add_birth(struct loader *loader, const struct event *event, const struct holding *holding,
                          bool is_seen) {
    const struct block *born = &holding->block;
    const struct share *share = holding_main_share(holding);
    struct script_block block = {
        .size = block_asked_for(born),
        .address = event->flags & MEMORY_PREEXISTING ? born->address : 0,
        .stream = born->stream,
        .stack = event->stack,
        .node = share->node,
        .device = born->device,
        .category = share->category,
        .flags = (born->roles.count ? SCRIPT_ROLE : 0) | (born->marks & BLOCK_RECOMPUTED ? SCRIPT_RECOMPUTED : 0),
        .recorded = {born->birth, born->size, born->stack, born->iteration, 0, born->marks, born->phase, is_seen},
    };
    uint32_t added = script_add_block(loader->script, block);
    map_put(&loader->blocks, born->birth, added);
    add(loader, event, added);
    return added;
}

static void add_unseen(struct loader *loader, const struct holding *holding, bool is_first) {
    const struct block *block = &holding->block;
    struct event birth = {EVENT_ALLOCATE, block->device, is_first ? MEMORY_PREEXISTING : 0, .stack = block->stack};
    birth.size = block->size;
    uint32_t added = add_birth(loader, &birth, holding, false);
    array_each (role, &block->roles) {
        struct event event = {EVENT_ROLE, .module = role->module, .size = role->size,
                              .role = {role->category, role->offset, role->label}};
        add(loader, &event, added);
    }
}

/* After events that were left out, makes the script's live blocks those of the run. */
static void catch_up(struct loader *loader) {
    bool is_first = !loader->script->actions.count;
    struct map staying = {0};
    moment_each_holding (holding, loader->now) {
        uint64_t block = map_remove(&loader->blocks, holding->block.birth);
        if (block) map_put(&staying, holding->block.birth, block);
    }
    for (size_t i = 0; i < loader->blocks.capacity; i++)
        if (loader->blocks.entries[i].value)
            add(loader, &(struct event){EVENT_FREE}, (uint32_t)loader->blocks.entries[i].value);
    map_clear(&loader->blocks);
    loader->blocks = staying;
    for (size_t i = 0; is_first && i < loader->now->segments.count; i++) {
        const struct segment *segment = &loader->now->segments.items[i];
        add(loader,
            &(struct event){EVENT_SEGMENT_ADD, segment->device, MEMORY_PREEXISTING | segment->flags,
                            .stream = segment->stream, .address = segment->address, .size = segment->size},
            0);
    }
    moment_each_holding (holding, loader->now) {
        if (is_read(loader, &holding->block) && !map_get(&loader->blocks, holding->block.birth))
            add_unseen(loader, holding, is_first);
    }
    loader->time = loader->now->instant.time;
}

/* Segments come from the model of the allocator, so only empty_cache() is kept: a release that no failure forced. */
static void add_segment(struct loader *loader, const struct event *event) {
    if (event->kind == EVENT_SEGMENT_REMOVE) {
        if (loader->trim_start) return;
        add(loader, event, 0);
        loader->trim_start = (uint32_t)loader->script->actions.count;
        loader->trim_reserved = loader->reserved[event->device];
        return;
    }
    if (event->kind == EVENT_SEGMENT_ADD && event->flags & MEMORY_PREEXISTING) add(loader, event, 0);
    bool forced = driver_release_was_forced(loader->process, loader->trim_reserved, event);
    if (loader->trim_start && forced) loader->script->actions.items[loader->trim_start - 1].event.kind = 0;
    loader->trim_start = 0;
}

static uint32_t innermost_call(const struct loader *loader, uint32_t thread) {
    for (size_t i = loader->now->running.count; i--;) {
        const struct running *running = &loader->now->running.items[i];
        if (running->thread == thread) return (uint32_t)map_get(&loader->calls, running->activity.call);
    }
    return 0;
}

static void add_event(struct loader *loader, const struct step *step) {
    const struct event *event = step->event;
    uint32_t block = step->holding ? (uint32_t)map_get(&loader->blocks, step->holding->block.birth) : 0;
    switch (event->kind) {
    case EVENT_SEGMENT_ADD:
    case EVENT_SEGMENT_REMOVE:
    case EVENT_OUT_OF_MEMORY: add_segment(loader, event); break;
    case EVENT_RELEASE:
        add(loader, event, (uint32_t)map_remove(&loader->held, tracker_key(event->device, event->address)));
        break;
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT:
    case EVENT_BACKWARD_MARKER: add(loader, event, block)->call = innermost_call(loader, event->thread); break;
    case EVENT_FREE: /* of no known block */
    case EVENT_CALL_EXIT:
    case EVENT_ANNOTATION: /* a rewrite would make its shape false */
    case EVENT_LOST: break;
    default: add(loader, event, block);
    }
}

static void add_call(struct loader *loader, const struct step *step) {
    const struct activity *activity = &step->running->activity;
    if (activity->pass == PASS_BACKWARD) return;
    struct event event = *step->event;
    event.module = activity->module;
    if (step->kind == STEP_ENTER) {
        struct script_call call = {activity->module, step->running->node, 0, activity->pass == PASS_RECOMPUTE};
        map_put(&loader->calls, activity->call, script_add_call(loader->script, call));
    }
    event.kind = step->kind == STEP_ENTER ? EVENT_CALL_ENTER : EVENT_CALL_EXIT;
    uint32_t call = (uint32_t)map_get(&loader->calls, activity->call);
    if (call) add(loader, &event, 0)->call = call;
}

/* A role can come too late for replay to have known it at the block's birth. */
static void revise(struct loader *loader, const struct holding *holding) {
    struct script_block *block = &loader->script->blocks.items[map_get(&loader->blocks, holding->block.birth)];
    block->category = holding_main_share(holding)->category;
    block->node = holding_main_share(holding)->node;
    if (holding->block.roles.count) block->flags |= SCRIPT_ROLE;
}

static void add_death(struct loader *loader, const struct event *event, const struct block *dead) {
    uint32_t block = (uint32_t)map_remove(&loader->blocks, dead->birth);
    if (!block) return;
    struct recorded_block *recorded = &loader->script->blocks.items[block].recorded;
    recorded->marks = dead->marks;
    recorded->death_node = loader->now->instant.node;
    recorded->died_here = true;
    if (event->flags & MEMORY_HELD) map_put(&loader->held, tracker_key(event->device, event->address), block);
    add(loader, event, block);
    loader->trim_start = 0;
}

static void take_step(struct loader *loader, const struct step *step) {
    if (step->holding && !is_read(loader, &step->holding->block)) {
        loader->trim_start = 0;
        loader->reserved[step->event->device] = 0; /* so that the release which follows is not taken to be forced */
        return;
    }
    switch (step->kind) {
    case STEP_RESTART: catch_up(loader); break;
    case STEP_BIRTH:
        add_birth(loader, step->event, step->holding, true);
        loader->trim_start = 0;
        break;
    case STEP_DEATH: add_death(loader, step->event, &step->holding->block); break;
    case STEP_ENTER:
    case STEP_EXIT: add_call(loader, step); break;
    case STEP_EVENT: add_event(loader, step); break;
    case STEP_RESTORE: revise(loader, step->holding); break;
    case STEP_WITHDRAW: break;
    }
    loader->reserved[step->event->device] = loader->now->devices[step->event->device].reserved;
}

bool script_run_died(const struct process *process) {
    const struct survey *survey = survey_of(process);
    if (!survey->iterations.count) return false;
    const struct iteration *last = array_last(&survey->iterations);
    if (last->number <= survey->completed_iterations && trace_process_rule(process->trace) != ITERATE_BY_CALLS)
        return false;
    bool failed = survey->failures.count && array_last(&survey->failures)->instant.position >= last->range.first &&
                  ending_of(process)->outcome;
    bool stopped = ending_of(process)->exception || ending_of(process)->kind == ENDING_SIGNAL;
    return failed || (stopped && last->holds);
}

static bool *choose_iterations(const struct loader *loader, const struct survey *survey, size_t count) {
    const struct device_survey *levels = tuning_levels(loader->tuning, survey, process_main_device(loader->process));
    bool *chosen = memory_zeroed(count + 1, sizeof *chosen);
    size_t records[RECORD_ITERATIONS] = {0}, record_count = 0, trained = 0;
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        const struct iteration *iteration = &survey->iterations.items[i];
        bool first_to_train = iteration->holds & ITERATION_BACKWARD && trained++ < FIRST_ITERATIONS;
        chosen[i] = first_to_train || i <= FIRST_ITERATIONS ||
                    iteration->range.last - survey->iterations.items[0].range.first < WHOLE_EVENTS;
        uint64_t peak = levels && i < levels->iterations.count ? levels->iterations.items[i].peak_allocated : 0;
        if (peak > highest && !chosen[i]) records[record_count++ % RECORD_ITERATIONS] = i;
        highest = MAXIMUM(highest, peak);
    }
    for (size_t i = 0; i < RECORD_ITERATIONS; i++) chosen[records[i]] = true;
    return chosen;
}

/* Of the blocks that the first iteration leaves, those that the second frees before it calls anything. */
static void find_freed_early(const struct loader *loader, struct range range, struct map *freed) {
    struct replay *replay = replay_open(loader->process, range.first);
    for (const struct step *step; (step = replay_next_until(replay, range.last)) && step->kind != STEP_ENTER;) {
        uint64_t block = step->kind == STEP_DEATH ? map_get(&loader->blocks, step->holding->block.birth) : 0;
        if (block) map_put(freed, block, 1);
    }
    replay_close(replay);
}

/* Some releases allocate cuBLAS's workspace for each product, and it then comes and goes like any temporary. */
static void demote_passing_workspaces(struct script *script) {
    array_each (block, &script->blocks) {
        if (block->category == CATEGORY_WORKSPACE && block->death != NEVER && block->birth != NEVER &&
            script->actions.items[block->death].iteration == script->actions.items[block->birth].iteration)
            block->flags &= ~SCRIPT_ROLE;
    }
}

static bool read_iterations(struct loader *loader, const struct survey *survey, size_t count, struct error *error) {
    struct script *script = loader->script;
    bool *chosen = choose_iterations(loader, survey, count), trained = false;
    struct replay *replay = NULL;
    for (size_t i = 0; i < count && script->actions.count < MOST_ACTIONS; i++) {
        const struct iteration *iteration = &survey->iterations.items[i];
        if (!chosen[i]) {
            script->partial |= iteration->holds != 0;
            replay_close(replay);
            replay = NULL;
            continue;
        }
        if (!replay) replay = replay_open(loader->process, iteration->range.first);
        loader->now = replay_moment(replay);
        loader->iteration = iteration->number;
        for (const struct step *step;
             script->actions.count < MOST_ACTIONS && (step = replay_next_until(replay, iteration->range.last));)
            take_step(loader, step);
        bool trains = iteration->holds & ITERATION_BACKWARD;
        if (iteration->number <= survey->completed_iterations && (trains || !trained)) {
            script->last_iteration = iteration->number;
            trained = trains;
        }
    }
    replay_close(replay);
    free(chosen);
    return script->actions.count < MOST_ACTIONS ||
           error_set(error,
                     "its first iterations hold over %d events, which is too many to rewrite; record a run "
                     "with fewer microbatches or accumulation steps",
                     MOST_ACTIONS);
}

static void loader_clear(struct loader *loader) {
    map_clear(&loader->blocks);
    map_clear(&loader->calls);
    map_clear(&loader->held);
}

bool script_load(struct script *script, const struct process *process, const struct tuning *tuning, bool steady,
                 struct error *error) {
    script_start(script, process->catalog, &process->tree);
    const struct survey *survey = survey_of(process);
    if (survey->stopped) return error_set(error, "%s", survey->why_stopped.message);
    if (!survey->iterations.count) return true;
    struct loader loader = {script, process, tuning, ANY};
    script->died = script_run_died(process);
    size_t count = survey->iterations.count - script->died;
    uint32_t last = count ? survey->iterations.items[count - 1].number : 0;
    bool repeats = MINIMUM(last, survey->completed_iterations) == 1 && (script->died || steady);
    if (repeats && last > 1) count--;
    bool read = read_iterations(&loader, survey, count, error);
    if (read) {
        script_index(script);
        demote_passing_workspaces(script);
        recomputations_find(script);
        weights_find(script);
    }
    if (read && repeats && script->last_iteration) {
        struct map freed = {0};
        if (count < survey->iterations.count) find_freed_early(&loader, survey->iterations.items[count].range, &freed);
        repeat_iteration(script, &freed);
        map_clear(&freed);
    }
    loader_clear(&loader);
    return read;
}

/* In the middle of an iteration, calls are running too. */
static void resume(struct loader *loader) {
    catch_up(loader);
    map_empty(&loader->calls);
    array_each (running, &loader->now->running) {
        struct event entry = {
            .flags = running->activity.flags, .thread = running->thread, .stack = running->activity.stack};
        add_call(loader, &(struct step){STEP_ENTER, .event = &entry, .running = running});
    }
}

void script_load_ranges(struct script *script, const struct process *process, const struct tuning *tuning,
                        unsigned device, const struct ranges *ranges) {
    script_start(script, process->catalog, &process->tree);
    struct replay *replay = replay_create(process);
    struct loader loader = {script, process, tuning, (int)device, replay_moment(replay)};
    array_each (range, ranges) {
        replay_seek(replay, loader.position = range->first);
        resume(&loader);
        for (const struct step *step; (step = replay_next_until(replay, range->last));) {
            loader.iteration = loader.now->instant.context.iteration;
            if (step->kind == STEP_RESTART) add(&loader, &(struct event){EVENT_LOST}, 0);
            step->kind == STEP_RESTART ? resume(&loader) : take_step(&loader, step);
        }
        add(&loader, &(struct event){EVENT_LOST}, 0);
    }
    replay_close(replay);
    loader_clear(&loader);
    script_index(script);
}
