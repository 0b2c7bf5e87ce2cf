/* Work that is too long for a key press, done on a thread of its own. Only the main thread handles tasks. */
#pragma once

#include "analyze/report/report.h"

enum { ORDER_TEXT_BYTES = 1024 };

/* What to work on. The thread gets a copy. */
struct order {
    struct request request; /* its `progress` is the task's own */
    const struct process *process;
    unsigned device;
    uint64_t topic;   /* a result about another topic is dropped at once */
    uint64_t edition; /* one of another edition stays until it is replaced */
    uint64_t time;
    char text[ORDER_TEXT_BYTES];
};

/* Runs one of memreport's reports on it. The document points into no run, and for one that failed it says why. */
void order_report(const struct order *order, const char *report, struct document *document);

struct task_kind {
    void *(*make)(const struct order *order); /* never NULL */
    void (*destroy)(void *result);            /* or NULL */
};

/* Zeroed is idle. It must not move. */
struct task {
    const struct task_kind *kind;
    void *result;
    uint64_t topic, edition; /* of the result */
    uint64_t results;        /* changes whenever `result` does */

    struct order order;
    struct progress progress;
    pthread_t thread;
    bool started;
    void *_Atomic made;
};

/* The latest result for the order's topic, or NULL. Starts the work where that is missing or out of date; the screen
 * is woken when it ends. Valid until the next call. */
void *task_result(struct task *task, const struct task_kind *kind, const struct order *order);
/* Takes a result that was made elsewhere. */
void task_give(struct task *task, const struct task_kind *kind, const struct order *order, void *result);
/* How far the work has come, from 0 to 1. */
double task_fraction(const struct task *task);
/* Cancels the work, and waits for it. */
void task_clear(struct task *task);
/* Whether any task's thread may still be reading a run. */
bool tasks_are_running(void);
