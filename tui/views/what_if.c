/* A prediction over the recorded curve, and the two peaks side by side. */
#include "analyze/commands/commands.h"
#include "tui/views/view.h"

enum { LEAST_TABLE = 3 };

static const struct column predicted_columns[] = {
    {"at_its_peak", COLUMN_TEXT, "The total, or a category"},
    {"recorded", COLUMN_BYTES, "At the recorded run's peak"},
    {"predicted", COLUMN_BYTES, "At the predicted run's peak"},
    {"change", COLUMN_CHANGE, "From the first to the second"},
};

static const struct column compared_columns[] = {
    {"at_its_peak", COLUMN_TEXT, "The total, or a category"},
    {"recorded", COLUMN_BYTES, "At this run's peak"},
    {"other_trace", COLUMN_BYTES, "At the other run's peak"},
    {"change", COLUMN_CHANGE, "From the first to the second"},
};

static const struct table_spec predicted_table = {"whatif", NULL, COLUMNS(predicted_columns), TABLE_OF_DEVICES},
                               compared_table = {"whatif", NULL, COLUMNS(compared_columns), TABLE_OF_DEVICES};

static bool has_tab(const struct scene *scene) { return scene->prediction || scene->predicting; }

static void add_row(struct table *table, const struct scene *scene, const char *name, uint64_t recorded,
                    uint64_t other) {
    struct origin origin = scene_origin(scene);
    struct row *row = table_add_row(table, &origin);
    row->key = table->rows.count;
    row_text(row, name);
    row_integer(row, (int64_t)recorded);
    row_integer(row, (int64_t)other);
    row_integer(row, (int64_t)(other - recorded));
}

static void list_options(struct pane *pane) {
    const struct report *report = report_find("whatif");
    pager_gap(&pane->pager);
    pager_paragraph(&pane->pager, STYLE_PLAIN, pane->width, "Press w, and give the path of a trace, or any of these:");
    for (const struct option_spec *option = report->options; option < report->options + report->option_count;
         option++) {
        char lead[80];
        snprintf(lead, sizeof lead, "--%s %s  ", option->name, option->value ? option->value : "");
        pager_add(&pane->pager, STYLE_ACCENT, lead, STYLE_FAINT, option->choices ? option->choices : option->about);
    }
}

static void update(struct scene *scene, struct pane *pane) {
    const struct subject *subject = &scene->subject;
    const struct predicted_curve *prediction = scene->prediction;
    if (!pane_renew(pane, scene, HOLDS_TEXT, scene->predictions) || !prediction) return;
    if (!prediction->curve) {
        pager_paragraph(&pane->pager, STYLE_WARNING, pane->width, prediction->error.message);
        list_options(pane);
        return;
    }
    const struct device_survey *levels = subject->survey->devices[subject->device];
    struct table *table = document_table(&pane->document, prediction->predicted ? &predicted_table : &compared_table);
    add_row(table, scene, "allocated", levels->peak_allocated, prediction->peak_allocated);
    if (levels->has_reserved && prediction->peak_reserved)
        add_row(table, scene, "reserved", levels->peak_reserved, prediction->peak_reserved);
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        uint64_t recorded = levels->peak_categories[category];
        if (recorded || prediction->peak_categories[category])
            add_row(table, scene, category_name(category), recorded, prediction->peak_categories[category]);
    }
    sheet_show(&pane->sheet, table);
    array_each (item, &prediction->notes.items) {
        if (item->table || item->kind == SENTENCE_CODE) continue;
        struct style style = item->kind == SENTENCE_LEAD      ? STYLE_BOLD
                             : item->kind == SENTENCE_WARNING ? STYLE_WARNING
                                                              : STYLE_FAINT;
        pager_paragraph(&pane->pager, style, pane->width, item->text);
    }
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    if (scene->prediction && !pane->sheet.table) {
        pager_draw(&pane->pager, area);
        return;
    }
    scene_draw_chart(scene, &area, area.height / 2);
    int room = area.height - LEAST_TABLE; /* the sentences come first, since they say how far to trust the figures */
    pager_draw(&pane->pager, area_take_top(&area, MINIMUM((int)pane->pager.lines.count, room)));
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
    if (!scene->prediction) draw_notice(area, "Working out the prediction.");
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    (void)scene;
    return (action == ACTION_PAGE_UP || action == ACTION_PAGE_DOWN) && pager_act(&pane->pager, action);
}

const struct view what_if_view = {
    .name = "What-if",
    .hints = {ACTION_WHAT_IF, ACTION_LEFT, ACTION_ZOOM_IN, ACTION_SAVE},
    .has_tab = has_tab,
    .update = update,
    .draw = draw,
    .act = act,
};
