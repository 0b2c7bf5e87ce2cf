#include "tui/app/app.h"

#include <time.h>

enum {
    QUIET_MILLISECONDS = 250, /* a run that opens sooner needs no screen that says it is opening */
    PATIENT_MILLISECONDS = 200,
    PATIENT_EVENTS = 1 << 19, /* a run this short is loaded before its first frame, which spares a flicker */
    BUSY_MILLISECONDS = 100,
    FOLLOW_MILLISECONDS = 250,
};

const struct view *const app_views[APP_VIEWS] = {
    &timeline_view, &modules_view, &live_view,  &segments_view, &iterations_view, &host_view,
    &findings_view, &what_if_view, &ranks_view, &stack_view,    &help_view,
};

uint64_t app_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool app_has_tab(const struct app *app, size_t view) {
    return view < APP_TABS && (!app_views[view]->has_tab || app_views[view]->has_tab(&app->scene));
}

struct pane *app_pane(struct app *app) {
    const struct view *owner = view_owner(app_view(app));
    struct pane *pane = app->panes;
    while (app_views[pane - app->panes] != owner) pane++;
    if (!pane->state) pane->state = memory_zeroed(1, owner->state_size + 1);
    pane->width = canvas_size().width;
    owner->update(&app->scene, pane);
    return pane;
}

static bool is_worth_a_moment(const struct app *app, uint64_t waited) {
    const struct process *process = app->scene.subject.process;
    if (!process) return waited < QUIET_MILLISECONDS;
    return app->loaded < 1 && process->trace->event_count < PATIENT_EVENTS && waited < PATIENT_MILLISECONDS;
}

static bool load_quietly(struct app *app) {
    for (uint64_t start = app_clock(); !screen_ending(); screen_wait(BUSY_MILLISECONDS / 4)) {
        if (!app_load(app)) return false;
        if (!is_worth_a_moment(app, app_clock() - start)) break;
    }
    return true;
}

bool app_run(struct app *app) {
    bool sound = load_quietly(app) && (screen_ending() || screen_start(&app->failure));
    while (sound && !app->quitting && !screen_ending() && (sound = app_load(app))) {
        app_draw(app);
        struct input input;
        bool heard = screen_read(&input);
        if (!heard) screen_wait(tasks_are_running() ? BUSY_MILLISECONDS : app->follow ? FOLLOW_MILLISECONDS : -1);
        /* Keys that came together get one frame, so that a held key never runs ahead of the screen. */
        for (heard = heard || screen_read(&input); heard; heard = !app->quitting && screen_read(&input))
            app_take(app, input);
    }
    screen_stop();
    return sound;
}

void app_clear(struct app *app) {
    for (size_t i = 0; i < APP_VIEWS; i++) {
        struct pane *pane = &app->panes[i];
        if (pane->state && app_views[i]->clear) app_views[i]->clear(pane);
        task_clear(&pane->task);
        sheet_clear(&pane->sheet);
        pager_empty(&pane->pager);
        document_clear(&pane->document);
        free(pane->state);
    }
    task_clear(&app->prediction_task);
    task_clear(&app->lanes_task);
    task_clear(&app->opening_task);
    subject_clear(&app->scene.subject);
    document_clear(&app->warnings);
    run_close(app->run);
}
