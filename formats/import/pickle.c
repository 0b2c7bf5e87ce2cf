#include "formats/import/limits.h"
#include "formats/import/pickle_machine.h"

#include <endian.h>

/* The names are those of Python's pickletools. */
enum opcode {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    DUP = '2',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    PERSID = 'P',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    DICT = 'd',
    EMPTY_DICT = '}',
    APPENDS = 'e',
    BINGET = 'h',
    INST = 'i',
    LONG_BINGET = 'j',
    LIST = 'l',
    EMPTY_LIST = ']',
    OBJ = 'o',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    EMPTY_TUPLE = ')',
    SETITEMS = 'u',
    PROTO = 0x80,
    NEWOBJ,
    EXT1,
    EXT2,
    EXT4,
    TUPLE1,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    NEWOBJ_EX,
    STACK_GLOBAL,
    MEMOIZE,
    FRAME,
    BYTEARRAY8,
};

/* The bytes of the little-endian number that follows each opcode. */
static const uint8_t argument_sizes[256] = {
    [BININT1] = 1,  [BINGET] = 1,          [BINPUT] = 1,         [PROTO] = 1,
    [LONG1] = 1,    [SHORT_BINSTRING] = 1, [SHORT_BINBYTES] = 1, [SHORT_BINUNICODE] = 1,
    [BININT2] = 2,  [BININT] = 4,          [LONG_BINGET] = 4,    [LONG_BINPUT] = 4,
    [LONG4] = 4,    [BINSTRING] = 4,       [BINBYTES] = 4,       [BINUNICODE] = 4,
    [BINFLOAT] = 8, [BINUNICODE8] = 8,     [BINBYTES8] = 8,      [BYTEARRAY8] = 8,
    [FRAME] = 8,
};

enum { LONGEST_OPCODE = 9, NEWEST_PROTOCOL = 5 };

bool pickle_recognise(const uint8_t *bytes, size_t size) {
    return size >= 2 && bytes[0] == PROTO && bytes[1] >= 2 && bytes[1] <= 2 * NEWEST_PROTOCOL;
}

static uint64_t number_at(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return le64toh(number);
}

/* The low `size` bytes, from 1 to 8, as a number with a sign. */
static uint64_t signed_from(uint64_t bits, size_t size) {
    return (uint64_t)((int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size));
}

static bool cut_short(struct pickle_machine *machine, const struct source *source) {
    if (source_failure(source)) return error_set(machine->error, "%s", source_failure(source)->message);
    return error_set(machine->error, "the pickle is cut short; was it still being written, or copied in part?");
}

/* Has the start of a run of `size` bytes wait in the source, and gives the size of that start. */
static bool start_token(struct pickle_machine *machine, struct source *source, uint64_t size, size_t *kept) {
    *kept = MINIMUM(size, LIMIT_STRING_BYTES);
    if (size > LIMIT_DUMP_TOKEN_BYTES)
        return error_set(machine->error, "the pickle has a string or number of over %d MiB, which is past our limit",
                         LIMIT_DUMP_TOKEN_BYTES >> 20);
    return source_left(source) >= *kept || source_fill(source, *kept) || cut_short(machine, source);
}

static bool end_token(struct pickle_machine *machine, struct source *source, uint64_t size, struct pickle_value made) {
    if (size <= source_left(source))
        source->next += size;
    else if (!source_skip(source, size))
        return cut_short(machine, source);
    return pickle_machine_push(machine, made.type, made.number);
}

static bool read_text(struct pickle_machine *machine, struct source *source, uint64_t size) {
    struct pickle_value made = {0}, previous = machine->stack.count ? *array_last(&machine->stack) : made;
    size_t kept;
    return start_token(machine, source, size, &kept) &&
           machine->builder->text(machine->builder->owner, (const char *)source->next, kept, previous, &made) &&
           end_token(machine, source, size, made);
}

static bool read_long(struct pickle_machine *machine, struct source *source, uint64_t size) {
    size_t kept;
    if (!start_token(machine, source, size, &kept)) return false;
    uint64_t number = kept ? signed_from(number_at(source->next, MINIMUM(kept, 8)), MINIMUM(kept, 8)) : 0;
    return end_token(machine, source, size, (struct pickle_value){number, PICKLE_INTEGER});
}

static bool push_float(struct pickle_machine *machine, uint64_t argument) {
    uint64_t bits = __builtin_bswap64(argument); /* the one number that is stored high byte first */
    double number;
    memcpy(&number, &bits, sizeof number);
    bool fits = number > -9e18 && number < 9e18;
    return pickle_machine_push(machine, fits ? PICKLE_INTEGER : PICKLE_OTHER, fits ? (uint64_t)(int64_t)number : 0);
}

static bool duplicate(struct pickle_machine *machine) {
    if (!machine->stack.count) return pickle_machine_malformed(machine, "there is nothing to copy");
    return pickle_machine_seal(machine, machine->stack.count - 1) &&
           pickle_machine_push(machine, array_last(&machine->stack)->type, array_last(&machine->stack)->number);
}

static bool apply_rare(struct pickle_machine *machine, struct source *source, uint8_t opcode, uint64_t argument) {
    size_t count;
    switch (opcode) {
    case FRAME: return true;
    case NONE: return pickle_machine_push(machine, PICKLE_OTHER, 0);
    case NEWTRUE:
    case NEWFALSE: return pickle_machine_push(machine, PICKLE_INTEGER, opcode == NEWTRUE);
    case BINFLOAT: return push_float(machine, argument);
    case EMPTY_TUPLE: return pickle_machine_gather(machine, 0, false);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return pickle_machine_gather(machine, opcode - TUPLE1 + 1, false);
    case TUPLE:
    case LIST:
    case FROZENSET:
    case DICT: return pickle_machine_unmark(machine, &count) && pickle_machine_gather(machine, count, opcode == DICT);
    case POP: return pickle_machine_drop(machine, 1);
    case POP_MARK: return pickle_machine_unmark(machine, &count) && pickle_machine_drop(machine, count);
    case DUP: return duplicate(machine);
    case SHORT_BINBYTES:
    case BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
        return start_token(machine, source, argument, &count) &&
               end_token(machine, source, argument, (struct pickle_value){0});
    case PROTO:
        return argument <= NEWEST_PROTOCOL ||
               error_set(machine->error, "the pickle is in protocol %d, and this release reads up to %d", (int)argument,
                         NEWEST_PROTOCOL);
    case GLOBAL:
    case STACK_GLOBAL:
    case INST:
    case OBJ:
    case REDUCE:
    case BUILD:
    case NEWOBJ:
    case NEWOBJ_EX:
    case EXT1:
    case EXT2:
    case EXT4:
    case PERSID:
    case BINPERSID:
        return error_set(machine->error, "the pickle names a class or function, so it is refused and nothing was run; "
                                         "a memory snapshot holds only data");
    default: return error_set(machine->error, "the pickle is damaged: unknown opcode 0x%02x", opcode);
    }
}

static inline bool apply(struct pickle_machine *machine, struct source *source, uint8_t opcode, uint64_t argument) {
    size_t count;
    switch (opcode) {
    case BINGET:
    case LONG_BINGET: return pickle_machine_get(machine, argument);
    case MEMOIZE: return pickle_machine_put(machine, machine->memo.count);
    case BINPUT:
    case LONG_BINPUT: return pickle_machine_put(machine, argument);
    case BININT1:
    case BININT2: return pickle_machine_push(machine, PICKLE_INTEGER, argument);
    case BININT: return pickle_machine_push(machine, PICKLE_INTEGER, (uint64_t)(int64_t)(int32_t)argument);
    case LONG1:
    case LONG4: return read_long(machine, source, argument);
    case SHORT_BINUNICODE:
    case BINUNICODE:
    case BINUNICODE8:
    case SHORT_BINSTRING:
    case BINSTRING: return read_text(machine, source, argument);
    case MARK: return pickle_machine_mark(machine);
    case EMPTY_DICT:
    case EMPTY_LIST:
    case EMPTY_SET: return pickle_machine_open(machine, opcode == EMPTY_DICT);
    case APPEND: return pickle_machine_add(machine, 1, false);
    case SETITEM: return pickle_machine_add(machine, 2, true);
    case APPENDS:
    case ADDITEMS:
    case SETITEMS:
        return pickle_machine_unmark(machine, &count) && pickle_machine_add(machine, count, opcode == SETITEMS);
    default: return apply_rare(machine, source, opcode, argument);
    }
}

/* Most of a snapshot's opcodes fetch a key or a frame that was fetched just before, or push an integer. */
static void push_quickly(struct pickle_machine *machine, struct source *source) {
    if (source_left(source) < LONGEST_OPCODE + 1 || machine->stack.count >= machine->next_tidying) return;
    const uint8_t *next = source->next, *last = source->end - LONGEST_OPCODE - 1;
    struct pickle_value *top = machine->stack.items + machine->stack.count,
                        *end = machine->stack.items + machine->next_tidying;
    for (; next <= last && top < end; top++) {
        if (*next == BINGET || *next == LONG_BINGET) {
            bool is_long = *next == LONG_BINGET;
            uint64_t index = is_long ? number_at(next + 1, 4) : next[1];
            const struct pickle_recent *recent = &machine->recent[index % PICKLE_RECENT_VALUES];
            if (recent->place != index + 1) break;
            *top = recent->value;
            next += is_long ? 5 : 2;
        } else if (*next == BININT1) {
            *top = (struct pickle_value){next[1], PICKLE_INTEGER, 1};
            next += 2;
        } else if (*next == LONG1 && next[1] && next[1] <= 8) {
            *top = (struct pickle_value){signed_from(number_at(next + 2, 8), next[1]), PICKLE_INTEGER, 1};
            next += 2 + next[1];
        } else {
            break;
        }
    }
    source->next = next;
    machine->stack.count = (size_t)(top - machine->stack.items);
}

static bool run(struct pickle_machine *machine, struct source *source) {
    static const uint64_t masks[] = {[1] = 0xff, [2] = 0xffff, [4] = 0xffffffff, [8] = UINT64_MAX};
    for (;;) {
        push_quickly(machine, source);
        bool is_roomy = source_left(source) >= LONGEST_OPCODE || source_fill(source, LONGEST_OPCODE);
        if (!is_roomy && (!source_left(source) || source_left(source) <= argument_sizes[*source->next]))
            return cut_short(machine, source);
        uint8_t opcode = *source->next;
        size_t size = argument_sizes[opcode];
        uint64_t argument = is_roomy ? number_at(source->next + 1, 8) & masks[size] : number_at(source->next + 1, size);
        source->next += 1 + size;
        if (opcode == STOP) return true;
        if (!apply(machine, source, opcode, argument)) return false;
    }
}

bool pickle_read(struct source *source, const struct pickle_builder *builder, struct pickle_value *result,
                 struct error *error) {
    struct pickle_machine machine;
    pickle_machine_init(&machine, builder, error);
    bool done = run(&machine, source);
    if (done && !machine.stack.count) done = pickle_machine_malformed(&machine, "it holds nothing");
    if (done && (done = pickle_machine_seal(&machine, machine.stack.count - 1))) *result = *array_last(&machine.stack);
    done = spool_check(&machine.memo, error) && done;
    pickle_machine_clear(&machine);
    return done;
}
