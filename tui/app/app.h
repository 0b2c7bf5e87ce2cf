/* The program: its state, and the loop that loads, listens and draws. */
#pragma once

#include "analyze/replay/ending.h"
#include "tui/views/view.h"
#include "tui/widgets/prompt.h"

enum { APP_VIEWS = 11, APP_TABS = 9 };

/* The tabs in order, and then the pages. */
extern const struct view *const app_views[APP_VIEWS];

enum asking { ASKING_SEARCH, ASKING_FILE, ASKING_REPLACE, ASKING_WHAT_IF };

/* Set `scene.request`, `arguments`, `follow` and `what_if`, and leave the rest zeroed. It must not move. */
struct app {
    struct scene scene;
    const struct arguments *arguments;
    bool follow;
    char what_if[ORDER_TEXT_BYTES]; /* options or a path; or "" */

    struct run *run;
    struct task opening_task, prediction_task, lanes_task;
    struct order opening_order;
    uint64_t signature, opened_at, next_opening; /* of the files, and times in milliseconds */
    uint64_t first_topic;                        /* the subject's, for as long as the user has chosen no other */
    uint64_t what_ifs, lanes_from;
    double loaded;            /* from 0 to 1 */
    struct document warnings; /* about the subject */
    enum outcome outcome;     /* the same; of its last failed allocation */
    struct stamp warned;
    struct error failure; /* why there is nothing to show, or nothing yet */

    struct pane panes[APP_VIEWS];
    size_t current;          /* in app_views */
    size_t trail[APP_VIEWS]; /* the views that Escape leads back to */
    size_t trail_length;
    struct area tabs[APP_TABS]; /* as last drawn */
    struct prompt prompt;
    enum asking asking;
    char search[ORDER_TEXT_BYTES];
    bool search_failed, quitting;
};

/* Returns when the user quits or a signal ends it; or false, with `failure`, if there is nothing to show.
 * The terminal has been given back by then. */
bool app_run(struct app *app);
/* Waits for any task. */
void app_clear(struct app *app);

static inline const struct view *app_view(const struct app *app) { return app_views[app->current]; }
bool app_has_tab(const struct app *app, size_t view);
/* The current view's, brought up to date. */
struct pane *app_pane(struct app *app);

/* In loading.c: starts and takes in background work. Returns false if the run cannot be shown. */
bool app_load(struct app *app);
/* In input.c. */
void app_take(struct app *app, struct input input);
/* In asking.c: opens the prompt, and hands it a key. */
void app_ask(struct app *app, enum asking asking);
void app_answer(struct app *app, int press);
void app_search(struct app *app, int step);
/* In frame.c. */
void app_draw(struct app *app);

uint64_t app_clock(void); /* milliseconds */
