#include "analyze/replay/run.h"

#include "analyze/replay/stacks.h"
#include "analyze/replay/survey.h"
#include "formats/base/parallel.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "formats/import/input.h"
#include "formats/import/ranks.h"

#include <stdio.h>

enum { WORK_FLAGS = CHUNK_HAS_CALL | CHUNK_HAS_BACKWARD | CHUNK_HAS_STEP | CHUNK_HAS_USER_STEP };

bool run_was_restarted(const struct run *run) {
    array_each (process, &run->processes) {
        if ((*process)->attempt) return true;
    }
    return false;
}

bool process_uses(const struct process *process, unsigned device) {
    return device < DEVICE_COUNT && process->trace->devices[device];
}

uint64_t process_stated_peak(const struct process *process, unsigned device) {
    return process_uses(process, device) ? process->trace->devices[device]->peak_allocated : 0;
}

unsigned process_main_device(const struct process *process) {
    unsigned best = DEVICE_CPU;
    for (unsigned device = DEVICE_FIRST_CUDA; device < DEVICE_COUNT; device++)
        if (process_uses(process, device) && device_is_accelerator(device) &&
            (best == DEVICE_CPU || process_stated_peak(process, device) > process_stated_peak(process, best)))
            best = device;
    return best;
}

uint64_t process_main_peak(const struct process *process) {
    return process_stated_peak(process, process_main_device(process));
}

bool process_knows_phases(const struct process *process) {
    return process->trace->flags & WORK_FLAGS || !catalog_fact(process->catalog, FACT_ORIGIN);
}

enum device_kind process_device_kind(const struct process *process, unsigned device) {
    return device_is_cuda(device) && catalog_fact(process->catalog, FACT_HIP) ? DEVICE_KIND_HIP : device_kind(device);
}

const char *process_unseen(const struct process *process) {
    const char *device = catalog_fact(process->catalog, FACT_UNSEEN_DEVICE);
    return device ? device : catalog_fact(process->catalog, FACT_UNSEEN_HISTORY);
}

static const char *device_fact(const struct catalog *catalog, unsigned device, const char *suffix) {
    char key[64];
    snprintf(key, sizeof key, "%s%s", device_name(device), suffix);
    return catalog_fact(catalog, key);
}

const char *process_device_fact(const struct process *process, unsigned device, const char *suffix) {
    return device_fact(process->catalog, device, suffix);
}

uint64_t device_figure(const struct catalog *catalog, unsigned device, const char *suffix) {
    const char *text = device_fact(catalog, device, suffix);
    int64_t figure;
    return text && text_to_integer(text, &figure) && figure > 0 ? (uint64_t)figure : 0;
}

uint64_t process_capacity(const struct process *process, unsigned device) {
    return device_figure(process->catalog, device, FACT_DEVICE_CAPACITY);
}

const char *path_base_name(const char *path) {
    for (const char *slash; (slash = strpbrk(path, "/\\"));) path = slash + 1;
    return path;
}

static int small_fact(const struct catalog *catalog, const char *key) {
    int64_t value = catalog_fact_integer(catalog, key, 0);
    return value >= 0 && value < INT32_MAX / 2 ? (int)value : 0;
}

static struct process *create_process(struct run *run, const struct run_file *file, const struct trace_process *trace) {
    struct process *process = memory_zeroed(1, sizeof *process);
    *process = (struct process){.run = run, .trace = trace, .catalog = &trace->catalog, .path = file->path};
    process->host = catalog_fact(process->catalog, FACT_HOST);
    process->rank = small_fact(process->catalog, FACT_RANK);
    process->attempt = small_fact(process->catalog, FACT_ATTEMPT);
    tree_build(&process->tree, process->catalog);
    process->file_kinds = stacks_classify_files(process->catalog);
    pthread_mutex_init(&process->survey_lock, NULL);
    pthread_mutex_init(&process->ending_lock, NULL);
    return process;
}

static void destroy_process(struct process *process) {
    survey_destroy(process->survey);
    tree_clear(&process->tree);
    free(process->file_kinds);
    free(process->ending);
    pthread_mutex_destroy(&process->survey_lock);
    pthread_mutex_destroy(&process->ending_lock);
    free(process);
}

/* How surely a process is one that trains. Those that fall short of the run's best are helpers. */
enum standing { STANDING_IDLE, STANDING_WORKER, STANDING_BYSTANDER, STANDING_TRAINER };

static enum standing standing_of(const struct process *process) {
    if (catalog_fact(process->catalog, FACT_WORKER)) return STANDING_WORKER;
    bool allocates = false;
    for (unsigned device = 0; device < DEVICE_COUNT; device++) allocates |= process_uses(process, device);
    if (catalog_fact(process->catalog, FACT_RANK) && allocates) return STANDING_TRAINER;
    if (!allocates) return STANDING_IDLE;
    uint32_t work = WORK_FLAGS | CHUNK_HAS_OUT_OF_MEMORY;
    return process->trace->flags & work || process_main_device(process) != DEVICE_CPU ? STANDING_TRAINER
                                                                                      : STANDING_BYSTANDER;
}

/* A rank that died before its first tensor must still be named, but not a wrapper script that shares a rank. */
static bool is_only_one_of_rank(const struct run *run, const struct process *process) {
    if (!catalog_fact(process->catalog, FACT_RANK) || catalog_fact(process->catalog, FACT_WORKER)) return false;
    array_each (other, &run->processes) {
        if ((*other)->rank == process->rank && (*other)->attempt == process->attempt) return false;
    }
    return true;
}

static int64_t start_of(const struct process *process) {
    return (int64_t)((uint64_t)catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0) + process->trace->first_time);
}

static int by_rank(const void *first, const void *second) {
    const struct process *a = *(struct process *const *)first, *b = *(struct process *const *)second;
    if (a->rank != b->rank) return COMPARE(a->rank, b->rank);
    if (a->attempt != b->attempt) return COMPARE(a->attempt, b->attempt);
    return start_of(a) != start_of(b) ? COMPARE(start_of(a), start_of(b)) : strcmp(a->path, b->path);
}

static void rank_dumps(const struct run *run) {
    ARRAY(struct opened_process) opened = {0};
    array_each (process, &run->helpers)
        *array_push(&opened) =
            (struct opened_process){(*process)->trace, (*process)->path, process_main_device(*process)};
    ranks_infer(opened.items, opened.count);
    array_each (process, &run->helpers) (*process)->rank = small_fact((*process)->catalog, FACT_RANK);
    array_clear(&opened);
}

static void gather_processes(struct run *run) {
    array_each (file, &run->files) {
        for (size_t i = 0; i < trace_reader_process_count(file->reader); i++) {
            *array_push(&run->helpers) = create_process(run, file, trace_reader_process(file->reader, i));
        }
    }
    rank_dumps(run);
    enum standing best = STANDING_IDLE;
    array_each (process, &run->helpers) best = MAXIMUM(best, standing_of(*process));
    for (int round = 0; round < 2; round++) {
        size_t left = 0;
        array_each (process, &run->helpers) {
            if (round ? is_only_one_of_rank(run, *process) : standing_of(*process) == best)
                *array_push(&run->processes) = *process;
            else
                run->helpers.items[left++] = *process;
        }
        run->helpers.count = left;
    }
    array_sort(&run->processes, by_rank);
    for (size_t i = 1; i < run->processes.count; i++) {
        struct process *process = run->processes.items[i], *before = run->processes.items[i - 1];
        if (process->rank == before->rank) process->attempt = MAXIMUM(process->attempt, before->attempt + 1);
    }
}

struct opening {
    struct run *run;
    struct error *errors;
};

static void open_file(size_t index, void *context) {
    struct opening *opening = context;
    struct run_file *file = &opening->run->files.items[index];
    file->reader = input_open(file->path, opening->run->progress, &opening->errors[index]);
}

static bool is_listed(const struct run *run, const char *path) {
    array_each (file, &run->files) {
        if (!strcmp(file->path, path)) return true;
    }
    return false;
}

struct run *run_open(const char *const *paths, size_t count, struct progress *progress, struct error *error) {
    struct run *run = memory_zeroed(1, sizeof *run);
    run->progress = progress;
    for (size_t i = 0; i < count; i++)
        if (!is_listed(run, paths[i])) array_push(&run->files)->path = memory_string(paths[i]);
    struct opening opening = {run, memory_zeroed(run->files.count, sizeof *opening.errors)};
    parallel_for(run->files.count, open_file, &opening);
    bool opened = true;
    for (size_t i = 0; opened && i < run->files.count; i++)
        if (!run->files.items[i].reader) opened = error_set(error, "%s", opening.errors[i].message);
    free(opening.errors);
    if (!opened) {
        run_close(run);
        return NULL;
    }
    gather_processes(run);
    return run;
}

void run_close(struct run *run) {
    if (!run) return;
    array_each (process, &run->processes) destroy_process(*process);
    array_each (process, &run->helpers) destroy_process(*process);
    array_clear(&run->processes);
    array_clear(&run->helpers);
    array_each (file, &run->files) {
        trace_reader_close(file->reader);
        free(file->path);
    }
    array_clear(&run->files);
    free(run);
}
