/* The one device of one process that is on screen: its curve, what is in sight, the cursor and the mark. */
#pragma once

#include "analyze/replay/groups.h"
#include "tui/model/probe.h"
#include "tui/model/task.h"
#include "tui/model/window.h"

/* Zeroed has no process. It must not move. */
struct subject {
    const struct process *process;
    unsigned device;
    uint64_t topic;   /* changes with the rank or the device */
    uint64_t edition; /* changes with those, and when the trace has grown */

    /* Known at once. */
    struct instant peak;
    struct ownership *at_peak;
    /* NULL until the whole run is loaded. */
    const struct survey *survey;
    const struct curve *overview;

    struct window window;
    bool zoomed;
    uint64_t cursor, mark;
    bool has_mark;

    struct probe cursor_probe, mark_probe;
    struct curve *outline, *detail;
    struct task overview_task, survey_task;
};

/* Within one process, the cursor, the mark and the window stay. Otherwise the cursor starts at the peak. */
void subject_choose(struct subject *subject, const struct process *process, unsigned device);
/* The same process and device, in a trace that has grown and that is surveyed. Takes over the curve. No task may be
 * running, and the old run must still be open. */
void subject_renew(struct subject *subject, const struct process *process, struct curve *overview);
void subject_clear(struct subject *subject);

/* Keeps the whole run loading, and takes in what is ready. Returns how far that is, from 0 to 1, which means done. */
double subject_load(struct subject *subject);
/* An order about it, for a task. */
struct order subject_order(const struct subject *subject, const struct request *request);

/* These seek only when asked, so that a run of keys costs one seek. */
const struct probe *subject_cursor(struct subject *subject);
const struct probe *subject_mark(struct subject *subject); /* or NULL */
/* A curve with enough samples for the window. Valid until the window changes. */
const struct curve *subject_curve(struct subject *subject);
/* Does the seeking for subject_cursor() and subject_curve() side by side, where both may need some. */
void subject_prepare(struct subject *subject);
/* The places of the whole run, and the cursor's, on the window's axis. */
struct range subject_whole(const struct subject *subject);
uint64_t subject_place(struct subject *subject);
