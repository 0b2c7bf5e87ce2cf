#include "analyze/measure/ranks/cluster.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <ctype.h>

enum { MOST_RANKS = 1 << 20, MOST_HOSTS = 1 << 17, LONGEST_NAME = 255, MOST_DIGITS = 9, MOST_NAMED = 8 };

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

/* Names the hosts of Slurm's list that left no trace, if they are just as many as are missing. */
static bool name_from_slurm(const struct run *run, const char *list, size_t missing, struct buffer *text) {
    struct host_names names;
    struct map seen = {0};
    size_t unseen = 0, length = text->size;
    array_each (process, &run->processes) {
        if ((*process)->host) map_put(&seen, host_key((*process)->host), 1);
    }
    bool sound = host_names_parse(list, &names);
    for (size_t i = 0; sound && i < names.count; i++)
        if (!map_get(&seen, host_key(names.items[i])) && unseen++ < MOST_NAMED)
            buffer_print(text, "%s%s", unseen > 1 ? ", " : "", names.items[i]);
    if (unseen > MOST_NAMED) buffer_print(text, " and %zu more", unseen - MOST_NAMED);
    if (unseen != missing) text->size = length;
    host_names_clear(&names);
    map_clear(&seen);
    return unseen == missing;
}

struct numbers {
    int *items;
    size_t count, capacity;
};

static int ranks_per_node(const struct run *run, const struct process *latest) {
    int64_t stated = catalog_fact_integer(latest->catalog, "cluster.ranks_per_node", 0), seen = 0;
    array_each (process, &run->processes) {
        int64_t local = catalog_fact_integer((*process)->catalog, FACT_LOCAL_RANK, -1);
        if (local >= seen && local < MOST_RANKS) seen = local + 1;
    }
    return (int)(stated > 0 && stated <= MOST_RANKS ? stated : seen);
}

/* The nodes of which every rank is missing. */
static struct numbers missing_nodes(const struct numbers *ranks, int per_node) {
    struct numbers nodes = {0};
    for (size_t i = 0; per_node && i + (size_t)per_node <= ranks->count; i++)
        if (ranks->items[i] % per_node == 0 && ranks->items[i + (size_t)per_node - 1] == ranks->items[i] + per_node - 1)
            *array_push(&nodes) = ranks->items[i] / per_node;
    return nodes;
}

static void describe_hosts(const struct run *run, const struct process *latest, const struct numbers *nodes,
                           struct buffer *text) {
    const char *list = catalog_fact(latest->catalog, "cluster.nodes");
    const char *master = catalog_fact(latest->catalog, "cluster.master");
    struct phrase numbers = phrase_numbers(nodes->items, nodes->count);
    buffer_print(text, "Missing host%s: ", text_plural(nodes->count));
    if (list && name_from_slurm(run, list, nodes->count, text))
        buffer_print(text, " (node%s %s). ", text_plural(nodes->count), numbers.text);
    else if (master && !nodes->items[0])
        buffer_print(text, "node%s %s (node 0 is %s). ", text_plural(nodes->count), numbers.text, master);
    else
        buffer_print(text, "node%s %s. ", text_plural(nodes->count), numbers.text);
}

void cluster_warn_missing(const struct run *run, struct document *document) {
    const struct process *latest = NULL;
    array_each (process, &run->processes) {
        if (catalog_fact((*process)->catalog, FACT_WORLD_SIZE) && (!latest || (*process)->attempt > latest->attempt))
            latest = *process;
    }
    int64_t world = latest ? catalog_fact_integer(latest->catalog, FACT_WORLD_SIZE, 0) : 0;
    struct numbers ranks = {0};
    size_t next = 0;
    for (int rank = 0; rank < world && world <= MOST_RANKS; rank++) {
        while (next < run->processes.count && run->processes.items[next]->rank < rank) next++;
        if (next == run->processes.count || run->processes.items[next]->rank != rank) *array_push(&ranks) = rank;
    }
    if (!ranks.count) return;
    struct numbers nodes = missing_nodes(&ranks, ranks_per_node(run, latest));
    struct buffer hosts = {0};
    if (nodes.count) describe_hosts(run, latest, &nodes, &hosts);
    document_say(document, NULL, SENTENCE_WARNING, "%sThe job had %d ranks, and there is no trace here of rank%s %s.",
                 buffer_text(&hosts), (int)world, text_plural(ranks.count),
                 phrase_numbers(ranks.items, ranks.count).text);
    buffer_clear(&hosts);
    array_clear(&nodes);
    array_clear(&ranks);
}
