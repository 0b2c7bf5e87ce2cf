/* What the prompt asks for: a search, a file to save to, or a what-if. */
#include "tui/app/app.h"

#include "formats/base/file.h"

#include <ctype.h>
#include <unistd.h>

static bool find(struct app *app, const char *text, int step) {
    struct pane *pane = app_pane(app);
    return pane->sheet.table ? sheet_search(&pane->sheet, text, step) : pager_search(&pane->pager, text, step);
}

void app_search(struct app *app, int step) {
    if (!*app->search)
        scene_say(&app->scene, "Press / to search");
    else if (!find(app, app->search, step))
        scene_say(&app->scene, "No match for '%s'", app->search);
}

static void ask_for_file(struct app *app) {
    const struct table *table = app_pane(app)->sheet.table;
    if (!table && !app_view(app)->write_csv) {
        scene_say(&app->scene, "There is no table here to save");
        return;
    }
    char stem[32], name[64];
    snprintf(stem, sizeof stem, "%s", table ? table->spec->name : app_view(app)->name);
    *stem = (char)tolower(*stem);
    snprintf(name, sizeof name, "%s.csv", stem);
    for (unsigned number = 1; !access(name, F_OK); number++) snprintf(name, sizeof name, "%s.%u.csv", stem, number);
    prompt_open(&app->prompt, "Save the table as: ", "a file's name", name);
}

static void save(struct app *app, const char *path) {
    const struct sheet *sheet = &app_pane(app)->sheet;
    struct output output;
    struct error error;
    if (!*path || !strcmp(path, "-") || (!sheet->table && !app_view(app)->write_csv)) {
        scene_say(&app->scene, "Nothing was saved");
    } else if (app->asking == ASKING_FILE && !access(path, F_OK)) {
        app->asking = ASKING_REPLACE;
        prompt_open(&app->prompt, "It exists; Enter again replaces it: ", "", path);
    } else if (!output_open(&output, path, &error)) {
        scene_say(&app->scene, "%s", error.message);
    } else {
        sheet->table ? sheet_write_csv(sheet, output.stream) : app_view(app)->write_csv(&app->scene, output.stream);
        if (output_commit(&output, &error))
            scene_say(&app->scene, "Saved %s, with sizes in bytes", path);
        else
            scene_say(&app->scene, "%s", error.message);
    }
}

static void set_what_if(struct app *app, const char *text) {
    snprintf(app->what_if, sizeof app->what_if, "%s", text + strspn(text, " "));
    app->what_ifs++;
    app->trail_length = 0;
    if (*app->what_if)
        for (app->current = 0; app_view(app) != &what_if_view;) app->current++;
    else if (app->current >= APP_TABS || app_view(app) == &what_if_view)
        app->current = 0;
}

void app_ask(struct app *app, enum asking asking) {
    app->asking = asking;
    app->search_failed = false;
    if (asking == ASKING_SEARCH)
        prompt_open(&app->prompt, "/", "", "");
    else if (asking == ASKING_FILE)
        ask_for_file(app);
    else
        prompt_open(&app->prompt, "What if: ", "--checkpoint uniform, --batch 8, --shard 4, or a trace's path",
                    app->what_if);
}

void app_answer(struct app *app, int press) {
    enum prompt_outcome outcome = prompt_press(&app->prompt, press);
    const char *text = app->prompt.text;
    if (outcome == PROMPT_EDITED && app->asking == ASKING_SEARCH) app->search_failed = !find(app, text, 0) && *text;
    if (outcome == PROMPT_EDITED && app->asking == ASKING_REPLACE) {
        app->asking = ASKING_FILE;
        app->prompt.label = "Save the table as: ";
    }
    if (outcome != PROMPT_ACCEPTED) return;
    if (app->asking == ASKING_SEARCH) {
        if (*text) snprintf(app->search, sizeof app->search, "%s", text);
        app_search(app, !*text);
    } else if (app->asking == ASKING_WHAT_IF) {
        set_what_if(app, text);
    } else {
        save(app, text);
    }
}
