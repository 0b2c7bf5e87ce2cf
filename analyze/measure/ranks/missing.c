#include "analyze/measure/ranks/cluster.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <ctype.h>

enum { MOST_RANKS = 1 << 20, MOST_HOSTS = 1 << 17, LONGEST_NAME = 255, MOST_DIGITS = 9 };

static bool take_number(const char **text, unsigned *number, int *digits) {
    for (*number = 0, *digits = 0; isdigit((unsigned char)**text) && *digits < MOST_DIGITS; ++*digits)
        *number = *number * 10 + (unsigned)(*(*text)++ - '0');
    return *digits;
}

/* Adds every name that begins with `start` and goes on as `rest` says, up to its first comma outside brackets. */
static bool expand(const char *start, const char *rest, struct host_names *names) {
    int plain = (int)strcspn(rest, "[,");
    if (strlen(start) + (size_t)plain > LONGEST_NAME || names->count == MOST_HOSTS) return false;
    if (rest[plain] != '[') {
        *array_push(names) = text_format("%s%.*s", start, plain, rest);
        return true;
    }
    const char *next = rest + plain, *close = strchr(next, ']');
    bool sound = close;
    while (sound && next++ != close) {
        unsigned first, last;
        int digits, ignored;
        sound = take_number(&next, &first, &digits);
        last = first;
        if (*next == '-' && ++next) sound = sound && take_number(&next, &last, &ignored);
        sound = sound && (*next == ',' || next == close);
        for (unsigned number = first; sound && number <= last; number++) {
            char *longer = text_format("%s%.*s%0*u", start, plain, rest, digits, number);
            sound = expand(longer, close + 1, names);
            free(longer);
        }
        sound = sound && first <= last;
    }
    return sound;
}

bool host_names_parse(const char *text, struct host_names *names) {
    *names = (struct host_names){0};
    while (*text) {
        if (!expand("", text, names)) return false;
        for (bool inside = false; *text && (inside || *text != ','); text++)
            if (*text == '[' || *text == ']') inside = *text == '[';
        text += *text == ',';
    }
    return true;
}

void host_names_clear(struct host_names *names) {
    array_each (name, names) free(*name);
    array_clear(names);
}

/* Slurm's names have no domain, and the kernel's may. */
static uint64_t host_key(const char *name) { return map_hash(name, strcspn(name, ".")); }

/* The hosts of Slurm's list that left no trace, if they are just as many as are missing. */
static struct host_names hosts_from_slurm(const struct run *run, const char *list, size_t missing) {
    struct host_names names, unseen = {0};
    struct map seen = {0};
    array_each (process, &run->processes) {
        if ((*process)->host) map_put(&seen, host_key((*process)->host), 1);
    }
    bool sound = host_names_parse(list, &names);
    for (size_t i = 0; sound && i < names.count; i++)
        if (!map_get(&seen, host_key(names.items[i]))) *array_push(&unseen) = memory_string(names.items[i]);
    if (unseen.count != missing) host_names_clear(&unseen);
    host_names_clear(&names);
    map_clear(&seen);
    return unseen;
}

static int ranks_per_node(const struct run *run, const struct process *latest) {
    int64_t stated = catalog_fact_integer(latest->catalog, "cluster.ranks_per_node", 0), seen = 0;
    array_each (process, &run->processes) {
        int64_t local = catalog_fact_integer((*process)->catalog, FACT_LOCAL_RANK, -1);
        if (local >= seen && local < MOST_RANKS) seen = local + 1;
    }
    return (int)(stated > 0 && stated <= MOST_RANKS ? stated : seen);
}

static struct numbers missing_nodes(const struct numbers *ranks, int per_node) {
    struct numbers nodes = {0};
    for (size_t i = 0; per_node && i + (size_t)per_node <= ranks->count; i++)
        if (ranks->items[i] % per_node == 0 && ranks->items[i + (size_t)per_node - 1] == ranks->items[i] + per_node - 1)
            *array_push(&nodes) = ranks->items[i] / per_node;
    return nodes;
}

struct missing missing_of(const struct run *run) {
    const struct process *latest = NULL;
    array_each (process, &run->processes) {
        if (catalog_fact((*process)->catalog, FACT_WORLD_SIZE) && (!latest || (*process)->attempt > latest->attempt))
            latest = *process;
    }
    int64_t world = latest ? catalog_fact_integer(latest->catalog, FACT_WORLD_SIZE, 0) : 0;
    struct missing missing = {world > 0 && world <= MOST_RANKS ? (int)world : 0};
    int highest = run->processes.count ? (*array_last(&run->processes))->rank : 0;
    size_t next = 0;
    for (int rank = 0; rank < (missing.world ? missing.world : MINIMUM(highest, MOST_RANKS)); rank++) {
        while (next < run->processes.count && run->processes.items[next]->rank < rank) next++;
        if (next == run->processes.count || run->processes.items[next]->rank != rank)
            *array_push(&missing.ranks) = rank;
    }
    if (!latest || !missing.ranks.count) return missing;
    const char *list = catalog_fact(latest->catalog, "cluster.nodes");
    missing.nodes = missing_nodes(&missing.ranks, ranks_per_node(run, latest));
    if (list) missing.hosts = hosts_from_slurm(run, list, missing.nodes.count);
    missing.master = catalog_fact(latest->catalog, "cluster.master");
    return missing;
}

void missing_clear(struct missing *missing) {
    array_clear(&missing->ranks);
    array_clear(&missing->nodes);
    host_names_clear(&missing->hosts);
}
