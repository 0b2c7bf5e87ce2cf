#include "formats/state/internal.h"

/* A site is where in the program a block comes from. Its last block's fate stands in for that of a block whose pass
 * never finishes, as a traceback then keeps the temporaries alive too. */
enum fate { FATE_UNKNOWN, FATE_DIED, FATE_SURVIVED, FATE_GRADIENT };
enum { MOST_RETURNED = 1 << 20 };

static uint16_t site_of(uint64_t module, uint64_t detail) { return (uint16_t)map_mix(map_mix(detail) + module); }

static enum fate fate_at(const struct tracker *tracker, uint16_t site) {
    return (enum fate)(tracker->sites[site / 32] >> site % 32 * 2 & 3);
}

static void set_fate_at(struct tracker *tracker, uint16_t site, enum fate fate) {
    uint64_t *word = &tracker->sites[site / 32];
    *word = (*word & ~((uint64_t)3 << site % 32 * 2)) | (uint64_t)fate << site % 32 * 2;
}

static void remember(struct tracker *tracker, const struct block *block, enum fate fate) {
    set_fate_at(tracker, block->sites[0], fate);
    set_fate_at(tracker, block->sites[1], fate);
}

static struct pending_blocks *list_of(struct tracker *tracker, const struct block *block) {
    if (block->marks & BLOCK_RECOMPUTED) return &tracker->recompute.fresh;
    return block->marks & BLOCK_RETURNED ? &tracker->forward.returned : &tracker->forward.fresh;
}

void passes_adopt(struct tracker *tracker, struct block *block) {
    struct pending_blocks *list = list_of(tracker, block);
    block->references++;
    block->pending_index = (uint32_t)list->count;
    array_reserve(list, list->count + 1);
    list->items[list->count++] = block;
}

void passes_birth(struct tracker *tracker, struct block *block) {
    if (block->phase != PHASE_FORWARD && !(block->marks & BLOCK_RECOMPUTED)) return;
    struct tracker_thread *thread = tracker_thread(tracker, block->thread);
    thread->repeats = thread->last_stack == block->stack ? thread->repeats + 1 : 0;
    thread->last_stack = block->stack;
    /* The second site goes by size, not module, so that in a first pass the earlier layers speak for the later ones. */
    uint64_t place = (uint64_t)thread->repeats << 32 | block->stack;
    block->sites[0] = site_of((uint64_t)block->module + 1, place);
    block->sites[1] = site_of(~block->size, place);
    block->marks |= BLOCK_PENDING;
    passes_adopt(tracker, block);
}

void passes_death(struct tracker *tracker, struct block *block) {
    /* A returned block's fate waits for how its pass ends. */
    if ((block->marks & (BLOCK_PENDING | BLOCK_RETURNED)) != BLOCK_PENDING) return;
    struct pending_blocks *list = list_of(tracker, block);
    struct block *last = list->items[--list->count];
    list->items[block->pending_index] = last;
    last->pending_index = block->pending_index;
    block->marks &= ~BLOCK_PENDING;
    remember(tracker, block, FATE_DIED);
    tracker_release(tracker, block);
}

void passes_gradient(struct tracker *tracker, const struct block *block) {
    if (block->phase == PHASE_BACKWARD) set_fate_at(tracker, site_of(block->module, block->size), FATE_GRADIENT);
}

static void settle(struct tracker *tracker, struct block *block, uint16_t marks) {
    block->marks = (block->marks & ~BLOCK_PENDING) | marks;
    if (!(marks & BLOCK_GUESSED)) remember(tracker, block, marks & BLOCK_SURVIVED ? FATE_SURVIVED : FATE_DIED);
    tracker_tell(tracker, TRACKER_REVISION, NULL, block, NULL);
    tracker_release(tracker, block);
}

static void settle_all(struct tracker *tracker, struct pending_blocks *list, uint16_t if_live, uint16_t if_freed) {
    array_each (block, list) settle(tracker, *block, (*block)->marks & BLOCK_FREED ? if_freed : if_live);
    list->count = 0;
}

void passes_return(struct tracker *tracker) {
    array_each (block, &tracker->forward.fresh) {
        (*block)->marks |= BLOCK_RETURNED;
        *array_push(&tracker->forward.returned) = *block;
    }
    tracker->forward.fresh.count = 0;
    if (!tracker->forward.awaits_backward || tracker->forward.returned.count > MOST_RETURNED)
        passes_end_forward(tracker, false);
}

void passes_end_forward(struct tracker *tracker, bool backward_follows) {
    /* With no backward pass, the forward pass was over when the model returned. */
    uint16_t if_live = BLOCK_SURVIVED | (backward_follows ? BLOCK_BACKWARD_FOLLOWED : 0);
    settle_all(tracker, &tracker->forward.fresh, if_live, 0);
    settle_all(tracker, &tracker->forward.returned, if_live, backward_follows ? 0 : BLOCK_SURVIVED);
    tracker->forward.open = tracker->forward.calls > 0;
}

void passes_end_recompute(struct tracker *tracker) {
    settle_all(tracker, &tracker->recompute.fresh, BLOCK_SURVIVED | BLOCK_BACKWARD_FOLLOWED, 0);
    tracker->recompute.ending = false;
}

static void guess_all(struct tracker *tracker, struct pending_blocks *list) {
    array_each (block, list) {
        enum fate fate = fate_at(tracker, (*block)->sites[0]);
        if (fate == FATE_UNKNOWN) fate = fate_at(tracker, (*block)->sites[1]);
        settle(tracker, *block, BLOCK_GUESSED | (fate == FATE_DIED ? 0 : BLOCK_SURVIVED));
    }
    list->count = 0;
}

void passes_abandon_forward(struct tracker *tracker) {
    guess_all(tracker, &tracker->forward.fresh);
    settle_all(tracker, &tracker->forward.returned, BLOCK_SURVIVED | BLOCK_GUESSED, BLOCK_GUESSED);
    tracker->forward.open = tracker->forward.calls > 0;
}

void passes_abandon_backward(struct tracker *tracker) {
    guess_all(tracker, &tracker->recompute.fresh);
    for (size_t i = 0; i < tracker->blocks.capacity; i++) {
        struct block *block = tracker_block_of(tracker->blocks.entries[i].value);
        if (!block || block->phase != PHASE_BACKWARD || block->roles.count || block->marks & BLOCK_RECOMPUTED ||
            fate_at(tracker, site_of(block->module, block->size)) != FATE_GRADIENT)
            continue;
        block->marks |= BLOCK_GUESSED | BLOCK_LIKE_GRADIENT;
        tracker_tell(tracker, TRACKER_REVISION, NULL, block, NULL);
    }
}
