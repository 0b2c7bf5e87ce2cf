/* What keys and the mouse do. The view has the first say, then its table, then the timeline, then the program. */
#include "tui/app/app.h"

enum { WHEEL_ROWS = 3 };

static void switch_to(struct app *app, size_t view) {
    app->current = view;
    app->trail_length = 0;
    app->scene.focus = (struct focus){0};
}

static void open_view(struct app *app, const struct view *view) {
    if (app->trail_length == COUNT_OF(app->trail)) app->trail_length = 0;
    app->trail[app->trail_length++] = app->current;
    for (app->current = 0; app_view(app) != view;) app->current++;
    if (!view->is_page) return;
    struct pane *pane = &app->panes[app->current];
    pane->stamp.edition = 0;
    pane->pager.scroll.selected = pane->pager.match = 0;
}

static void go_back(struct app *app) {
    if (app_view(app) == &live_view) app->scene.focus = (struct focus){0};
    if (app->trail_length) app->current = app->trail[--app->trail_length];
}

static void next_tab(struct app *app, size_t step) {
    while (app_view(app)->is_page && app->trail_length) go_back(app);
    size_t view = app->current;
    do view = (view + step) % APP_TABS;
    while (!app_has_tab(app, view));
    switch_to(app, view);
}

static void choose(struct app *app, const struct process *process, unsigned device) {
    if (app_view(app) == &stack_view) go_back(app);
    subject_choose(&app->scene.subject, process, device);
    app->scene.focus = (struct focus){0};
}

static void next_rank(struct app *app, int direction) {
    const struct subject *subject = &app->scene.subject;
    struct process *const *processes = app->run->processes.items;
    size_t count = app->run->processes.count, from = 0;
    while (processes[from] != subject->process) from++;
    for (size_t distance = 1; distance < count; distance++) {
        const struct process *process = processes[(direction > 0 ? from + distance : from + count - distance) % count];
        unsigned device = subject->device == DEVICE_CPU ? DEVICE_CPU : process_main_device(process);
        if (!process_uses(process, device)) device = process_main_device(process);
        if (!process_uses(process, device)) continue;
        choose(app, process, device);
        return;
    }
    scene_say(&app->scene, "There is no other rank");
}

static void next_device(struct app *app) {
    const struct subject *subject = &app->scene.subject;
    unsigned device = subject->device;
    do device = (device + 1) % DEVICE_COUNT;
    while (!process_uses(subject->process, device));
    if (device == subject->device)
        scene_say(&app->scene, "This rank used no other device");
    else
        choose(app, subject->process, device);
}

static void next_unit(struct scene *scene) {
    static const enum unit cycle[UNIT_COUNT] = {UNIT_MIB, UNIT_GIB, UNIT_AUTO, UNIT_KIB, UNIT_B,
                                                UNIT_MB,  UNIT_GB,  UNIT_KB,   UNIT_TIB, UNIT_TB};
    size_t index = 0;
    while (cycle[index] != scene->request.render.unit) index++;
    scene->request.render.unit = cycle[(index + 1) % UNIT_COUNT];
    scene_say(scene, "Units: %s", unit_name(scene->request.render.unit));
}

static void set_depth(struct app *app, int digit) {
    app->scene.request.depth = digit ? (unsigned)digit : DEPTH_ALL;
    if (app_view(app) != &timeline_view && app_view(app) != &modules_view) switch_to(app, 1);
    sheet_set_depth(&app_pane(app)->sheet, app->scene.request.depth);
}

static void act_on_program(struct app *app, enum key_action action, int press) {
    switch (action) {
    case ACTION_BACK: go_back(app); break;
    case ACTION_NEXT_VIEW: next_tab(app, 1); break;
    case ACTION_PREVIOUS_VIEW: next_tab(app, APP_TABS - 1); break;
    case ACTION_HELP: app_view(app) == &help_view ? go_back(app) : open_view(app, &help_view); break;
    case ACTION_SEARCH: app_ask(app, ASKING_SEARCH); break;
    case ACTION_NEXT_MATCH: app_search(app, 1); break;
    case ACTION_PREVIOUS_MATCH: app_search(app, -1); break;
    case ACTION_SAVE: app_ask(app, ASKING_FILE); break;
    case ACTION_WHAT_IF: app_ask(app, ASKING_WHAT_IF); break;
    case ACTION_DEPTH: set_depth(app, press - '0'); break;
    case ACTION_UNITS: next_unit(&app->scene); break;
    case ACTION_NEXT_RANK: next_rank(app, 1); break;
    case ACTION_PREVIOUS_RANK: next_rank(app, -1); break;
    case ACTION_DEVICE: next_device(app); break;
    case ACTION_BASELINE: app->scene.from_lowest = !app->scene.from_lowest; break;
    case ACTION_REDRAW: screen_distrust(); break;
    default: break;
    }
}

static bool act_on_view(struct app *app, enum key_action action) {
    const struct view *view = view_owner(app_view(app));
    bool moves = action >= ACTION_LEFT && action <= ACTION_BASELINE;
    /* Making the table again for each of a run of cursor keys would cost a seek apiece. */
    if ((moves && view != &host_view) || (action == ACTION_BACK && app->trail_length)) return false;
    struct pane *pane = app_pane(app);
    if (view->act && view->act(&app->scene, pane, action)) return true;
    return pane->sheet.table ? sheet_act(&pane->sheet, action) : pager_act(&pane->pager, action);
}

static void act(struct app *app, enum key_action action, int press) {
    struct scene *scene = &app->scene;
    const char *remark = NULL;
    if (!act_on_view(app, action) && !travel_act(&scene->subject, action, &remark)) act_on_program(app, action, press);
    if (remark) scene_say(scene, "%s", remark);
    if (scene->next_view) open_view(app, scene->next_view);
    scene->next_view = NULL;
}

static void use_mouse(struct app *app, struct input input) {
    struct scene *scene = &app->scene;
    struct pane *pane = app_pane(app);
    if (app_view(app)->click && app_view(app)->click(scene, pane, input)) return;
    if (area_contains(scene->chart_area, input.x, input.y)) {
        int column = input.x - scene->chart_area.x;
        if (input.press == PRESS_CLICK)
            travel_to_column(&scene->subject, column);
        else
            travel_zoom(&scene->subject, input.press == PRESS_WHEEL_UP, window_start(&scene->subject.window, column));
    } else if (input.press != PRESS_CLICK) {
        for (int i = 0; i < WHEEL_ROWS; i++) act(app, input.press == PRESS_WHEEL_UP ? ACTION_UP : ACTION_DOWN, 0);
    } else if (sheet_click(&pane->sheet, input.x, input.y)) {
        act(app, ACTION_OPEN, 0);
    } else {
        for (size_t view = 0; view < APP_TABS; view++)
            if (area_contains(app->tabs[view], input.x, input.y)) switch_to(app, view);
    }
}

void app_take(struct app *app, struct input input) {
    enum key_action action = keys_action(input.press);
    app->quitting = action == ACTION_QUIT && !app->prompt.label;
    if (!app->run || app->quitting) return;
    *app->scene.message = 0;
    if (app->prompt.label)
        app_answer(app, input.press);
    else if (input.press >= PRESS_CLICK)
        use_mouse(app, input);
    else if (action)
        act(app, action, input.press);
    else
        scene_say(&app->scene, "That key does nothing; ? lists those that do");
    /* The next key may already be waiting, and must not meet what was loaded for another subject. */
    app->quitting = !app_load(app);
}
