/* What surrounds every view: the headline, the tabs, a warning if one is owed, and the footer. */
#include "tui/app/app.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

enum { LEAST_WIDTH = 24, LEAST_HEIGHT = 6, PROGRESS_WIDTH = 10, ROOM_FOR_ALL = 130, ROOM_FOR_RESERVED = 76 };

static void draw_name(const struct app *app, struct pen *pen) {
    const struct subject *subject = &app->scene.subject;
    const struct process *process = subject->process;
    const char *name = basename(process->path);
    const char *device = process_device_fact(process, subject->device, FACT_DEVICE_NAME);
    bool wide = pen_room(pen) >= ROOM_FOR_ALL;
    pen_text(pen, STYLE_PLAIN, " ");
    pen_field(pen, STYLE_BOLD, name, MINIMUM(text_cells(name), pen_room(pen) / 5), SHORTEN_MIDDLE);
    pen_print(pen, STYLE_PLAIN, "  rank %d", process->rank);
    if (process->attempt) pen_print(pen, STYLE_PLAIN, " attempt %d", process->attempt);
    if (wide && process->host && app->run->files.count > 1) pen_print(pen, STYLE_PLAIN, " on %s", process->host);
    pen_print(pen, STYLE_PLAIN, "  %s", device_name(subject->device));
    if (wide && device && pen_room(pen) > ROOM_FOR_ALL) pen_print(pen, STYLE_FAINT, " %s", device);
}

/* This and the next return what is left of their row. */
static struct pen draw_headline(const struct app *app, struct pen pen) {
    const struct scene *scene = &app->scene;
    const struct subject *subject = &scene->subject;
    const struct chunk_totals *stated = subject->process->trace->devices[subject->device];
    const struct device_survey *levels = subject->survey ? subject->survey->devices[subject->device] : NULL;
    uint64_t reserved = !levels ? stated->peak_reserved : levels->has_reserved ? levels->peak_reserved : 0;
    uint64_t capacity = process_capacity(subject->process, subject->device);
    int width = pen_room(&pen);
    draw_name(app, &pen);
    pen_text(&pen, STYLE_PLAIN, "  peak ");
    pen_text(&pen, STYLE_BOLD,
             request_size(&scene->request, levels ? levels->peak_allocated : stated->peak_allocated).text);
    if (reserved && width >= ROOM_FOR_RESERVED)
        pen_print(&pen, STYLE_PLAIN, ", reserved %s", request_size(&scene->request, reserved).text);
    if (reserved && capacity && width >= ROOM_FOR_ALL)
        pen_print(&pen, STYLE_PLAIN, " of %s", request_size(&scene->request, capacity).text);
    /* Half a phrase helps nobody: the cursor's own line has it all, a key away. */
    const struct instant *peak = &subject->peak;
    struct instant shorter[] = {
        *peak, {.context = peak->context}, {.context = {.iteration = peak->context.iteration, .phase = PHASE_SETUP}}};
    bool fits = false;
    for (size_t i = 0, module; !fits && i < COUNT_OF(shorter); i++) {
        char *where = scene_instant(scene, &shorter[i], pen_room(&pen) - 5, &module);
        fits = text_cells(where) <= pen_room(&pen) - 5;
        if (fits) pen_print(&pen, STYLE_PLAIN, ", in %s", where);
        free(where);
    }
    return pen;
}

static struct pen draw_tabs(struct app *app, struct area area) {
    size_t chosen = app->current;
    for (size_t i = app->trail_length; chosen >= APP_TABS && i--;) chosen = app->trail[i];
    int width = 0, count = 0;
    for (size_t view = 0; view < APP_TABS; view++) {
        width += app_has_tab(app, view) ? (int)strlen(app_views[view]->name) + 2 : 0;
        count += app_has_tab(app, view);
    }
    struct pen pen = pen_at(area, 0);
    for (size_t view = 0; view < APP_TABS; view++) {
        app->tabs[view] = (struct area){pen.x, pen.y, 0, 1};
        if (!app_has_tab(app, view)) continue;
        int letters = view == chosen || width <= area.width ? 16 : MAXIMUM((area.width - 12) / count - 2, 1);
        pen_print(&pen, view == chosen ? (struct style){COLOUR_ACCENT, .bold = true, .reverse = true} : STYLE_PLAIN,
                  view == chosen ? "[%.*s]" : " %.*s ", letters, app_views[view]->name);
        app->tabs[view].width = pen.x - app->tabs[view].x;
    }
    return pen;
}

/* Says where the figures come from, if not from a plain recording. */
static void draw_tag(const struct app *app, struct pen *pen, struct pen *otherwise) {
    const struct catalog *catalog = app->scene.subject.process->catalog;
    const char *tag = catalog_fact(catalog, FACT_PREDICTED)  ? "predicted "
                      : catalog_fact(catalog, FACT_STAND_IN) ? "stand-in "
                      : catalog_fact(catalog, FACT_INFERRED) ? "inferred "
                                                             : "";
    if ((int)strlen(tag) > pen_room(pen)) pen = otherwise;
    if ((int)strlen(tag) < pen_room(pen) + (pen != otherwise)) pen_right(pen, STYLE_WARNING, tag, pen_room(pen));
}

static void draw_warning(const struct app *app, struct area *area) {
    const char *first = NULL;
    size_t count = 0;
    array_each (item, &app->warnings.items) {
        if (item->kind == SENTENCE_WARNING && !count++) first = item->text;
    }
    bool ran_out = app->outcome != OUTCOME_NONE;
    if ((!first && !ran_out) || app_view(app)->is_page || app_view(app) == &findings_view) return;
    struct pen pen = pen_at(area_take_top(area, 1), 0);
    if (ran_out)
        pen_text(&pen, STYLE_ALARM,
                 app->outcome == OUTCOME_CAUGHT ? " Caught an out-of-memory error" : " Ran out of memory");
    if (ran_out) pen_text(&pen, STYLE_PLAIN, first ? " (o)." : ": o goes there, and Findings says why.");
    if (count > 1) pen_print(&pen, STYLE_WARNING, " %zu warnings, in Findings:", count);
    if (first) pen_print(&pen, STYLE_WARNING, " %s", first);
}

static void draw_progress(struct area *area, const char *label, double fraction) {
    char *text = text_format(" %s %2.0f%% ", label, 100 * MINIMUM(fraction, 0.99));
    struct pen pen = pen_at(area_take_right(area, (int)strlen(text) + PROGRESS_WIDTH + 1), 0);
    int done = (int)(fraction * PROGRESS_WIDTH + 0.5);
    pen_text(&pen, STYLE_PLAIN, text);
    pen_repeat(&pen, STYLE_ACCENT, glyph("━", "#"), done);
    pen_repeat(&pen, STYLE_FAINT, glyph("─", "-"), PROGRESS_WIDTH - done);
    free(text);
}

static const char *label_of(const struct binding *binding) {
    if (binding->ways[0].action == ACTION_LEFT) return glyph("←→", "h/l");
    return binding->ways[0].action == ACTION_UP ? glyph("↑↓", "j/k") : binding->label;
}

static int hint_width(enum key_action action) {
    const struct binding *binding = keys_binding(action);
    return text_cells(label_of(binding)) + (int)strlen(binding->hint) + 3;
}

/* `kept` cells are left for the hints that must follow. */
static void draw_hint(struct pen *pen, enum key_action action, int kept) {
    if (hint_width(action) + kept > pen_room(pen) + 1) return;
    pen_print(pen, STYLE_ACCENT, " %s", label_of(keys_binding(action)));
    pen_print(pen, STYLE_PLAIN, " %s", keys_binding(action)->hint);
    pen_repeat(pen, STYLE_PLAIN, " ", 1);
}

static void draw_hints(const struct app *app, struct pen pen) {
    const struct view *view = app_view(app);
    int kept = hint_width(ACTION_QUIT);
    if (view != &help_view) draw_hint(&pen, ACTION_HELP, kept);
    draw_hint(&pen, app->trail_length ? ACTION_BACK : ACTION_NEXT_VIEW, kept);
    for (size_t i = 0; i < COUNT_OF(view->hints) && view->hints[i]; i++) draw_hint(&pen, view->hints[i], kept);
    if (!view->is_page) draw_hint(&pen, ACTION_UNITS, kept);
    if (!view->is_page && view != &ranks_view && app->run->processes.count > 1) draw_hint(&pen, ACTION_NEXT_RANK, kept);
    draw_hint(&pen, ACTION_QUIT, 0);
}

static void draw_footer(const struct app *app, struct area area) {
    const struct scene *scene = &app->scene;
    const char *state = scene->waiting || scene->predicting || (app->lanes_task.started && !scene->lanes) ? " working "
                        : app->follow ? " following "
                                      : "";
    if (app->loaded < 1) {
        draw_progress(&area, "loading", app->loaded);
    } else {
        struct pen right = pen_at(area_take_right(&area, (int)strlen(state)), 0);
        pen_text(&right, STYLE_WARNING, state);
    }
    struct pen pen = pen_at(area, 0);
    if (app->prompt.label) {
        prompt_draw(&app->prompt, &pen);
        if (app->search_failed) pen_text(&pen, STYLE_WARNING, " no match");
    } else if (*scene->message) {
        pen_print(&pen, STYLE_BOLD, " %s", scene->message);
    } else {
        draw_hints(app, pen);
    }
}

static void draw_opening(const struct app *app, struct area area) {
    struct area footer = area_take_bottom(&area, 1);
    bool waits = *app->failure.message;
    char *text = waits ? text_format("Waiting for something to show (%s).", app->failure.message)
                       : text_format("Opening %s", app->scene.request.paths[0]);
    draw_notice(area, text);
    free(text);
    if (!waits) draw_progress(&footer, "loading", task_fraction(&app->opening_task));
    struct pen pen = pen_at(footer, 0);
    draw_hint(&pen, ACTION_QUIT, 0);
}

static void draw_run(struct app *app, struct area area) {
    app->scene.waiting = false;
    struct pane *pane = app_pane(app);
    struct pen headline = draw_headline(app, pen_at(area_take_top(&area, 1), 0));
    struct pen tabs = draw_tabs(app, area_take_top(&area, 1));
    draw_tag(app, &tabs, &headline);
    struct area footer = area_take_bottom(&area, 1);
    draw_warning(app, &area);
    app_view(app)->draw ? app_view(app)->draw(&app->scene, pane, area) : pager_draw(&pane->pager, area);
    draw_footer(app, footer);
}

void app_draw(struct app *app) {
    struct area area = canvas_begin();
    if (app->scene.chart_area.width) subject_prepare(&app->scene.subject);
    app->scene.chart_area = (struct area){0};
    if (area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT) {
        struct pen pen = pen_at(area, 0);
        pen_text(&pen, STYLE_PLAIN, "Too small; q quits");
    } else if (app->run) {
        draw_run(app, area);
    } else {
        draw_opening(app, area);
    }
    canvas_show();
}
