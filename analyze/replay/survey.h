/* What one replay of a process learns: its peaks, iterations and failures. For what was live at any of those
 * moments, open a replay there. */
#pragma once

#include "analyze/replay/loops.h"

/* Positions, both included. */
struct range {
    uint64_t first, last;
};

struct ranges {
    struct range *items; /* rising, and apart */
    size_t count, capacity;
};

#define WHOLE_RUN ((struct range){0, POSITION_END})

struct node_peaks {
    uint64_t during; /* the device's highest total while it or a child ran; for NODE_NONE, while none did */
    uint64_t owned;  /* the most that it and its children owned at once */
};

struct iteration_levels {
    uint64_t start_allocated, peak_allocated, end_allocated, peak_reserved;
    uint64_t peak_position;
};

struct device_survey {
    uint64_t peak_allocated, peak_reserved, end_allocated, end_reserved;
    bool has_reserved;
    struct instant peak;                         /* the first time that it was reached */
    uint64_t peak_categories[CATEGORY_COUNT];    /* at that moment */
    uint64_t category_peaks[CATEGORY_COUNT];     /* each one's own highest */
    uint64_t preexisting;                        /* bytes that were live before recording began */
    uint64_t disagreements, widest_disagreement; /* events at which PyTorch stated another total, and by how much */
    struct node_peaks *nodes;
    ARRAY(struct iteration_levels) iterations; /* one for each of the survey's */
};

enum { ITERATION_FORWARD = 1, ITERATION_BACKWARD = 2, ITERATION_STEP = 4, ITERATION_EVALUATION = 8 };

struct iteration {
    uint32_t number, last_number; /* they differ only in a run so long that neighbours had to be merged */
    uint32_t holds;               /* ITERATION_*; none for the tail that follows the last step */
    struct range range;
    uint64_t start_time, end_time;
};

struct node_activity {
    uint64_t calls; /* forward ones */
    bool ran;       /* it or a child, in any pass */
};

struct failure {
    struct instant instant;
    struct event event;
};

struct survey {
    struct device_survey *devices[DEVICE_COUNT]; /* NULL unless process_uses() it */
    struct node_activity *nodes;
    ARRAY(struct iteration) iterations; /* in order; set-up, which is number 0, and the tail too */
    ARRAY(struct failure) failures;     /* out of memory: the first SURVEY_MOST_FAILURES - 1, and the last */
    ARRAY(struct event) outside;        /* the roles of storage that bypassed the allocator */
    struct loops loops;
    struct instant end;
    uint64_t failure_count, lost_events;
    uint32_t completed_iterations;
    bool stopped; /* by a limit or by cancelling, so that it covers only a part */
    struct error why_stopped;
};

enum { SURVEY_MOST_FAILURES = 4096 };

/* Of the whole run: made on first use, from any thread, and kept by the process. */
const struct survey *survey_of(const struct process *process);
/* The same for several processes, on all cores. */
void survey_prepare(struct process *const *processes, size_t count);

struct survey *survey_create(const struct process *process, struct range range);
void survey_destroy(struct survey *survey);

/* The events of iterations `first` to `last`. The error says which ones there are. */
bool survey_iteration_range(const struct process *process, uint32_t first, uint32_t last, struct range *range,
                            struct error *error);
/* The last position whose time is no later than `time`, or else the first. */
uint64_t process_position_at(const struct process *process, uint64_t time);
