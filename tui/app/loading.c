/* Keeps the background work going: the run, its growth, the prediction and the microbatches. */
#include "tui/app/app.h"

#include "analyze/replay/ending.h"
#include "tui/app/opening.h"

enum { LEAST_REST_MILLISECONDS = 500, REST_FACTOR = 3 }; /* following takes at most a quarter of one core */

static void order_opening(struct app *app) {
    const struct subject *subject = &app->scene.subject;
    struct order order = {.request = app->scene.request, .edition = app->opening_order.edition + 1};
    if (subject->process) {
        order.time = 1;
        /* A run that has only just begun may not have reached its GPU yet. */
        if (subject->device != DEVICE_CPU || subject->topic != app->first_topic)
            order.request = subject_order(subject, &app->scene.request).request;
    }
    app->opening_order = order;
    app->signature = opening_signature(&app->scene.request);
    app->opened_at = app_clock();
}

static bool is_same(const struct subject *subject, const struct opening *opening) {
    return subject->process && subject->process->rank == opening->process->rank &&
           subject->process->attempt == opening->process->attempt && subject->device == opening->device;
}

/* The trace's own configuration gives what the options leave open. */
static bool take_defaults(struct app *app, const struct opening *opening) {
    struct request *request = &app->scene.request;
    uint32_t node;
    request->run = opening->run;
    if (!request_read(request, app->arguments, &app->failure)) return false;
    snprintf(app->scene.root, sizeof app->scene.root, "%s", request->root ? request->root : "");
    request->root = NULL;
    if (opening->prediction && !*app->what_if) snprintf(app->what_if, sizeof app->what_if, "%s", opening->prediction);
    if (app->follow || !arguments_value(app->arguments, "root")) return true;
    array_each (process, &opening->run->processes) {
        if (tree_find(&(*process)->tree, app->scene.root, &node, &app->failure)) return true;
    }
    return false;
}

static bool adopt(struct app *app, struct opening *opening) {
    struct scene *scene = &app->scene;
    struct run *old = app->run;
    if (!old && !take_defaults(app, opening)) return false;
    if (is_same(&scene->subject, opening)) {
        subject_renew(&scene->subject, opening->process, opening->overview);
        opening->overview = NULL;
    } else {
        subject_choose(&scene->subject, opening->process, opening->device);
        if (app->follow) travel_to(&scene->subject, POSITION_END);
        app->first_topic = scene->subject.topic;
    }
    opening->run->followed = app->follow;
    scene->request.run = app->run = opening->run;
    opening->run = NULL;
    run_close(old);
    return true;
}

static bool load_run(struct app *app) {
    const struct subject *subject = &app->scene.subject;
    struct task *task = &app->opening_task;
    if (app->next_opening) {
        if (!app->follow || app_clock() < app->next_opening || (subject->process && app->loaded < 1) ||
            app->signature == opening_signature(&app->scene.request))
            return true;
        app->next_opening = 0;
        order_opening(app);
    }
    if (!app->opening_order.edition) order_opening(app);
    struct opening *opening = task_result(task, &opening_kind, &app->opening_order);
    if (task->started || (app->run && tasks_are_running())) return true;

    uint64_t now = app_clock();
    app->next_opening = now + MAXIMUM(LEAST_REST_MILLISECONDS, REST_FACTOR * (now - app->opened_at));
    if (!opening->process) {
        app->failure = opening->error;
        if (app->run) scene_say(&app->scene, "%s", opening->error.message);
        return app->follow;
    }
    if (subject->topic == app->first_topic || is_same(subject, opening)) return adopt(app, opening);
    app->signature = 0; /* the user has turned to another rank or device meanwhile */
    return true;
}

/* A prediction for a few iterations of a long run would be a speck. */
static void show_prediction(struct scene *scene) {
    const struct curve *curve = scene->prediction->curve;
    struct subject *subject = &scene->subject;
    if (!curve) {
        scene_say(scene, "%s", scene->prediction->error.message);
    } else if (!curve->samples.count) {
        scene_say(scene, "The two runs share no iteration, so only their peaks are compared");
    } else if (!subject->zoomed) {
        struct range range = {sample_place(curve->samples.items, subject->window.by_time),
                              sample_place(array_last(&curve->samples), subject->window.by_time)};
        if (range.last - range.first < subject->window.span / 4) travel_show(subject, range);
    }
}

static void load_prediction(struct app *app) {
    struct scene *scene = &app->scene;
    scene->prediction = NULL;
    if (*app->what_if && scene->subject.survey) {
        struct order order = subject_order(&scene->subject, &scene->request);
        order.topic = order.topic << 32 | app->what_ifs;
        order.edition = 0;
        snprintf(order.text, sizeof order.text, "%s", app->what_if);
        scene->prediction = task_result(&app->prediction_task, &prediction_kind, &order);
    }
    scene->predicting = *app->what_if && !scene->prediction;
    if (scene->prediction && scene->predictions != app->prediction_task.results) show_prediction(scene);
    scene->predictions = scene->prediction ? app->prediction_task.results : 0;
}

static void load_lanes(struct app *app) {
    struct scene *scene = &app->scene;
    struct subject *subject = &scene->subject;
    const struct lanes *lanes = scene->lanes;
    scene->lanes = NULL;
    if (!(subject->process->trace->flags & CHUNK_HAS_MICROBATCH) || !subject->overview) return;
    size_t before = curve_count_before(subject->overview, subject->window.first, subject->window.by_time);
    uint64_t from = before ? subject->overview->samples.items[before - 1].time : 0;
    if (lanes && (from < lanes->first || lanes->last != UINT64_MAX)) app->lanes_from = from;
    struct order order = subject_order(subject, &scene->request);
    order.time = app->lanes_from;
    order.edition = map_mix(order.edition) ^ order.time;
    scene->lanes = task_result(&app->lanes_task, &lanes_kind, &order);
}

static void load_warnings(struct app *app) {
    const struct subject *subject = &app->scene.subject;
    if (app->warned.edition == subject->edition && app->warned.surveyed == (subject->survey != NULL)) return;
    app->warned = (struct stamp){.edition = subject->edition, .surveyed = subject->survey != NULL};
    document_clear(&app->warnings);
    app->outcome = ending_of(subject->process)->outcome;
    if (subject->survey && subject->survey->stopped)
        document_say(&app->warnings, NULL, SENTENCE_WARNING, "Only a part of the run could be read: %s.",
                     subject->survey->why_stopped.message);
    report_warn(subject->process, subject->survey, &app->warnings);
}

bool app_load(struct app *app) {
    if (!load_run(app)) return false;
    if (!app->run) return true;
    app->loaded = subject_load(&app->scene.subject);
    load_prediction(app);
    load_lanes(app);
    load_warnings(app);
    return true;
}
