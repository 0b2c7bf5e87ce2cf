#include "formats/import/pickle_machine.h"

#include "formats/import/limits.h"

enum {
    MEMO_SHIFT = 56, /* of a value's type, in an entry */
    MEMO_RESIDENT_BYTES = 8 << 20,
    MEMO_GAP = 1024, /* picklers number the memo in order, and a far index would only claim space */
    TIDYING_STEP = 1 << 14,
    SETTLED_DISTANCE = 2 * LIMIT_NESTING + 2, /* a value further below the top can be no ancestor of it */
    SPARE_ITEMS = 512,
};

void pickle_machine_init(struct pickle_machine *machine, const struct pickle_builder *builder, struct error *error) {
    *machine = (struct pickle_machine){.builder = builder, .error = error};
    spool_init(&machine->memo, sizeof(uint64_t), MEMO_RESIDENT_BYTES);
}

void pickle_machine_clear(struct pickle_machine *machine) {
    array_each (container, &machine->containers) array_clear(&container->items);
    array_clear(&machine->stack);
    array_clear(&machine->marks);
    array_clear(&machine->containers);
    array_clear(&machine->spare);
    spool_clear(&machine->memo);
}

bool pickle_machine_malformed(struct pickle_machine *machine, const char *what) {
    return error_set(machine->error, "the pickle is damaged: %s", what);
}

static bool too_deep(struct pickle_machine *machine) {
    return error_set(machine->error, "the pickle is nested over %d deep, which is past our limit", LIMIT_NESTING);
}

static bool too_many(struct pickle_machine *machine) {
    return error_set(machine->error, "the pickle holds over %d values at once, which is past our limit",
                     LIMIT_DUMP_HELD_VALUES);
}

static size_t floor_of(const struct pickle_machine *machine) {
    return machine->marks.count ? *array_last(&machine->marks) : 0;
}

static bool has_values(struct pickle_machine *machine, size_t count) {
    return machine->stack.count - floor_of(machine) >= count ||
           pickle_machine_malformed(machine, "an opcode finds nothing to work on");
}

static void remember(struct pickle_machine *machine, uint64_t index, struct pickle_value value) {
    uint64_t number = value.number & (((uint64_t)1 << MEMO_SHIFT) - 1);
    if (value.type == PICKLE_INTEGER && number != value.number) value.type = PICKLE_OTHER;
    *(uint64_t *)spool_write(&machine->memo, index) = (uint64_t)value.type << MEMO_SHIFT | number;
}

bool pickle_machine_seal(struct pickle_machine *machine, size_t place) {
    struct pickle_value *value = &machine->stack.items[place];
    if (value->type != PICKLE_OPEN) return true;
    const struct pickle_builder *builder = machine->builder;
    struct pickle_container *container = &machine->containers.items[value->number];
    array_reserve(&machine->spare, machine->spare.count + 1);
    machine->spare.items[machine->spare.count++] = (uint32_t)value->number;
    *value = (struct pickle_value){.count = 1};
    bool done = (container->is_dict ? builder->dict : builder->list)(builder->owner, container->items.items,
                                                                     container->items.count, value);
    if (container->memo) remember(machine, container->memo - 1, *value);
    machine->held -= container->items.count;
    container->items.count = 0;
    container->place = SIZE_MAX;
    if (container->items.capacity > SPARE_ITEMS) array_clear(&container->items);
    return done;
}

static bool extend_run(struct pickle_value *run, struct pickle_value next) {
    bool follows = next.type == PICKLE_ROW && run->type == PICKLE_ROW && run->number + run->count == next.number &&
                   run->count < UINT32_MAX - next.count;
    if (follows) run->count += next.count;
    return follows;
}

/* PyTorch's C++ pickler puts a whole history on the stack before it appends any of it. */
static bool tidy(struct pickle_machine *machine, size_t from, size_t settled) {
    size_t kept = from;
    for (size_t place = from; place < machine->stack.count; place++) {
        if (place < settled && !pickle_machine_seal(machine, place)) return false;
        struct pickle_value value = machine->stack.items[place];
        if (place < settled && kept > from && extend_run(&machine->stack.items[kept - 1], value)) continue;
        if (value.type == PICKLE_OPEN) machine->containers.items[value.number].place = kept;
        machine->stack.items[kept++] = value;
    }
    machine->stack.count = kept;
    return true;
}

bool pickle_machine_make_room(struct pickle_machine *machine) {
    /* The latest mark is often that of one event, with the history's own beneath it. */
    size_t top = machine->stack.count, end = top, above = machine->marks.count, from = floor_of(machine);
    while (above && end - from <= TIDYING_STEP / 2) {
        end = from;
        from = --above ? machine->marks.items[above - 1] : 0;
    }
    if (end - from > TIDYING_STEP / 2 && !tidy(machine, from, end - SETTLED_DISTANCE)) return false;
    for (; above < machine->marks.count; above++) machine->marks.items[above] -= top - machine->stack.count;
    if (machine->stack.count > LIMIT_DUMP_HELD_VALUES) return too_many(machine);
    machine->next_tidying = machine->stack.count + MAXIMUM(TIDYING_STEP, machine->stack.count / 2);
    array_reserve(&machine->stack, machine->next_tidying);
    return true;
}

bool pickle_machine_open(struct pickle_machine *machine, bool is_dict) {
    if (!pickle_machine_push(machine, PICKLE_OTHER, 0)) return false;
    if (!machine->spare.count) {
        if (machine->containers.count >= LIMIT_DUMP_HELD_VALUES / 16) return too_many(machine);
        *array_push(&machine->spare) = (uint32_t)machine->containers.count;
        array_resize(&machine->containers, machine->containers.count + 1);
    }
    uint32_t index = machine->spare.items[--machine->spare.count];
    struct pickle_container *container = &machine->containers.items[index];
    container->memo = container->depth = 0;
    container->is_dict = is_dict;
    container->place = machine->stack.count - 1;
    *array_last(&machine->stack) = (struct pickle_value){index, PICKLE_OPEN, 1};
    return true;
}

bool pickle_machine_mark(struct pickle_machine *machine) {
    if (machine->marks.count >= LIMIT_NESTING) return too_deep(machine);
    array_reserve(&machine->marks, machine->marks.count + 1);
    machine->marks.items[machine->marks.count++] = machine->stack.count;
    return true;
}

bool pickle_machine_unmark(struct pickle_machine *machine, size_t *count) {
    if (!machine->marks.count) return pickle_machine_malformed(machine, "a mark is missing");
    *count = machine->stack.count - machine->marks.items[--machine->marks.count];
    return true;
}

static bool fill(struct pickle_machine *machine, struct pickle_container *container, size_t from, size_t count) {
    if (container->is_dict && count % 2) return pickle_machine_malformed(machine, "a key has no value");
    size_t before = container->items.count, filled = before;
    array_reserve(&container->items, before + count);
    struct pickle_value *items = container->items.items, *stack = machine->stack.items;
    for (size_t place = from; place < from + count; place++) {
        if (stack[place].type != PICKLE_OPEN && stack[place].type != PICKLE_ROW) {
            items[filled++] = stack[place];
            continue;
        }
        if (stack[place].type == PICKLE_OPEN) {
            container->depth = MAXIMUM(container->depth, machine->containers.items[stack[place].number].depth + 1);
            if (!pickle_machine_seal(machine, place)) return false;
        }
        if (stack[place].type != PICKLE_ROW || container->is_dict || !filled ||
            !extend_run(&items[filled - 1], stack[place]))
            items[filled++] = stack[place];
    }
    container->items.count = filled;
    machine->held += filled - before;
    if (container->depth >= LIMIT_NESTING) return too_deep(machine);
    return machine->held <= LIMIT_DUMP_HELD_VALUES || too_many(machine);
}

bool pickle_machine_add(struct pickle_machine *machine, size_t count, bool is_dict) {
    if (!has_values(machine, count + 1)) return false;
    size_t from = machine->stack.count - count;
    struct pickle_value target = machine->stack.items[from - 1];
    if (target.type != PICKLE_OPEN)
        return pickle_machine_malformed(machine, "it adds to something that is finished, or that contains itself");
    struct pickle_container *container = &machine->containers.items[target.number];
    if (container->is_dict != is_dict) return pickle_machine_malformed(machine, "it mixes up a list and a dict");
    if (!fill(machine, container, from, count)) return false;
    machine->stack.count = from;
    return true;
}

bool pickle_machine_gather(struct pickle_machine *machine, size_t count, bool is_dict) {
    if (!has_values(machine, count)) return false;
    size_t from = machine->stack.count - count;
    /* Tidying now would move the values that `from` counts. */
    machine->next_tidying = MAXIMUM(machine->next_tidying, machine->stack.count + 1);
    array_reserve(&machine->stack, machine->next_tidying);
    if (!pickle_machine_open(machine, is_dict)) return false;
    struct pickle_value made = *array_last(&machine->stack);
    if (!fill(machine, &machine->containers.items[made.number], from, count)) return false;
    machine->containers.items[made.number].place = from;
    machine->stack.items[from] = made;
    machine->stack.count = from + 1;
    return machine->stack.count <= LIMIT_DUMP_HELD_VALUES || too_many(machine);
}

bool pickle_machine_drop(struct pickle_machine *machine, size_t count) {
    if (!has_values(machine, count)) return false;
    for (; count; count--, machine->stack.count--)
        if (!pickle_machine_seal(machine, machine->stack.count - 1)) return false;
    return true;
}

bool pickle_machine_put(struct pickle_machine *machine, uint64_t index) {
    if (!has_values(machine, 1)) return false;
    if (index > machine->memo_puts++ + MEMO_GAP) return pickle_machine_malformed(machine, "its memo skips ahead");
    if (index < machine->memo.count) machine->recent[index % PICKLE_RECENT_VALUES].place = 0;
    struct pickle_value *value = array_last(&machine->stack);
    if (value->type == PICKLE_OPEN) {
        struct pickle_container *container = &machine->containers.items[value->number];
        if (!container->memo)
            container->memo = index + 1;
        else if (!pickle_machine_seal(machine, container->place))
            return false;
    }
    remember(machine, index, *value);
    return true;
}

bool pickle_machine_get(struct pickle_machine *machine, uint64_t index) {
    if (index >= machine->memo.count) return pickle_machine_malformed(machine, "it refers to a value that it lacks");
    uint64_t entry = *(const uint64_t *)spool_read(&machine->memo, index);
    if (entry >> MEMO_SHIFT == PICKLE_OPEN) { /* an earlier item of the batch that is under way */
        size_t place = machine->containers.items[(uint32_t)entry].place;
        if (!pickle_machine_seal(machine, place)) return false;
        entry = *(const uint64_t *)spool_read(&machine->memo, index);
    }
    struct pickle_value value = {entry & (((uint64_t)1 << MEMO_SHIFT) - 1), (uint32_t)(entry >> MEMO_SHIFT), 1};
    machine->recent[index % PICKLE_RECENT_VALUES] = (struct pickle_recent){index + 1, value};
    return pickle_machine_push(machine, value.type, value.number);
}
