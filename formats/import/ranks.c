#include "formats/import/ranks.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "formats/import/unseen.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* A number that is far higher than the count of files is more likely a step, a time or a process id. */
enum { MOST_NUMBERS = 16, MOST_RANKS = 1 << 20, RANKS_A_FILE = 16 };

struct dump {
    const struct opened_process *process;
    int64_t numbers[MOST_NUMBERS]; /* in its path, last first; -1 for one that is no rank */
    int64_t named, rank;           /* -1 for none */
    uint64_t series;               /* shared by those of one device whose paths differ only in a step's number */
};

struct dumps {
    struct dump *items;
    size_t count, capacity;
};

/* Whether `word` comes just before `at`, but for a separator. */
static bool follows(const char *path, const char *at, const char *word) {
    size_t length = strlen(word);
    if (at > path && strchr("_-=. ", at[-1])) at--;
    return (size_t)(at - path) >= length && !strncasecmp(at - length, word, length);
}

static bool counts_time(const char *path, const char *at) {
    static const char *const words[] = {"step", "iter", "iteration", "epoch", "batch"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (follows(path, at, words[i])) return true;
    return false;
}

/* Whether it is a rank among all the job's, as against one within a host or a group. */
static bool names_rank(const char *path, const char *at) {
    static const char *const partial[] = {"local", "node", "tp", "pp", "dp"};
    if (!follows(path, at, "rank")) return false;
    const char *word = at - strlen("rank") - !isalpha((unsigned char)at[-1]);
    for (size_t i = 0; i < COUNT_OF(partial); i++)
        if (follows(path, word, partial[i])) return false;
    return true;
}

static void read_path(struct dump *dump) {
    const char *path = dump->process->path;
    size_t count = 0;
    dump->series = dump->process->device;
    for (const char *at = path + strlen(path); at-- > path;) {
        if (!isdigit((unsigned char)*at)) dump->series = map_mix(dump->series) + (unsigned char)*at;
        if (!isdigit((unsigned char)*at) || (at > path && isdigit((unsigned char)at[-1]))) continue;
        int64_t number = strtoll(at, NULL, 10);
        if (!counts_time(path, at)) dump->series = map_mix(dump->series) + (uint64_t)number;
        if (number >= MOST_RANKS || counts_time(path, at)) number = -1;
        if (dump->named < 0 && names_rank(path, at)) dump->named = number;
        if (count < MOST_NUMBERS) dump->numbers[count++] = number;
    }
    while (count < MOST_NUMBERS) dump->numbers[count++] = -1;
}

/* Whether each has a rank that is its own, and none that was recorded for another. */
static bool are_distinct(const struct dumps *dumps, const struct map *recorded, int64_t limit) {
    struct map seen = {0};
    bool distinct = true;
    array_each (dump, dumps)
        distinct = distinct && dump->rank >= 0 && dump->rank < limit && !map_get(recorded, (uint64_t)dump->rank) &&
                   !map_put(&seen, (uint64_t)dump->rank, 1);
    map_clear(&seen);
    return distinct;
}

/* Files that name the same rank are that rank's attempts. The processes of one file cannot share its name. */
static bool take_named(struct dumps *dumps, const struct map *recorded) {
    bool all = true, differ = dumps->count == 1 && recorded->count;
    array_each (dump, dumps) {
        dump->rank = dump->named;
        all &= dump->named >= 0 && trace_reader_process_count(dump->process->trace->reader) == 1;
        /* A folder that all share, such as lora_rank8, says nothing. */
        const char *name = strrchr(dump->process->path, '/');
        differ |= dump->named != dumps->items[0].named || strcasestr(name ? name : dump->process->path, "rank");
    }
    return all && differ;
}

static int by_name(const void *first, const void *second) {
    const struct dump *a = first, *b = second;
    int order = strverscmp(a->process->path, b->process->path);
    return order ? order : COMPARE(a->process, b->process);
}

/* Returns what the ranks come from. */
static const char *choose_ranks(struct dumps *dumps, const struct map *recorded) {
    if (take_named(dumps, recorded)) return "the number after \"rank\" in its path";
    if (dumps->count == 1 && !recorded->count) {
        dumps->items[0].rank = 0;
        return "the paths, which differ only in a step's number, as those of one rank do";
    }
    int64_t limit = (int64_t)(RANKS_A_FILE * (dumps->count + recorded->count));
    for (size_t column = 0; column < MOST_NUMBERS; column++) {
        array_each (dump, dumps) dump->rank = dump->numbers[column];
        if (are_distinct(dumps, recorded, limit)) return "the number in its path that differs from the others'";
    }
    array_each (dump, dumps) dump->rank = device_index(dump->process->device);
    if (are_distinct(dumps, recorded, limit)) return "the index of its device";
    array_sort(dumps, by_name);
    int64_t next = 0;
    array_each (dump, dumps) {
        while (map_get(recorded, (uint64_t)next)) next++;
        dump->rank = next++;
    }
    return "its place among the others, in order of name";
}

void ranks_infer(const struct opened_process *processes, size_t count) {
    struct dumps dumps = {0}, repeats = {0}; /* the first of each series, and the rest */
    struct map recorded = {0}, firsts = {0};
    for (size_t i = 0; i < count && count > 1; i++) {
        const struct catalog *catalog = &processes[i].trace->catalog;
        if (catalog_fact(catalog, FACT_RANK)) {
            map_put(&recorded, (uint64_t)catalog_fact_integer(catalog, FACT_RANK, 0), 1);
        } else if (catalog_fact(catalog, FACT_ORIGIN)) {
            struct dump dump = {.process = &processes[i], .named = -1};
            read_path(&dump);
            uint64_t first = map_get(&firsts, dump.series);
            struct dumps *list = first && strcmp(processes[first - 1].path, processes[i].path) != 0 ? &repeats : &dumps;
            *array_push(list) = dump;
            if (!first) map_put(&firsts, dump.series, i + 1);
        }
    }
    char *sentence = text_format("These dumps are read as the ranks of one run. One that records no rank has it "
                                 "inferred from %s. To compare two runs, use `memreport diff`.",
                                 choose_ranks(&dumps, &recorded));
    struct map ranks = {0};
    array_each (dump, &dumps) map_put(&ranks, dump->series, (uint64_t)dump->rank + 1);
    array_each (dump, &repeats) {
        dump->rank = (int64_t)map_get(&ranks, dump->series) - 1;
        *array_push(&dumps) = *dump;
    }
    array_each (dump, &dumps) {
        struct catalog *catalog = trace_process_catalog(dump->process->trace);
        catalog_set_fact_integer(catalog, FACT_RANK, dump->rank);
        catalog_set_fact(catalog, FACT_INFERRED_RANK, sentence);
    }
    free(sentence);
    array_clear(&dumps);
    array_clear(&repeats);
    map_clear(&recorded);
    map_clear(&firsts);
    map_clear(&ranks);
}
