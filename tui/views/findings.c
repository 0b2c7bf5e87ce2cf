/* Failures, leaks and advice, each a key away from its moment; and whatever casts doubt on the figures. */
#include "tui/views/view.h"

#include "analyze/findings/findings.h"
#include "analyze/report/phrases.h"

static const struct column columns[] = {
    {"finding", COLUMN_TEXT, "What was found"},
    {"saving", COLUMN_BYTES, "How far the change would lower the peak"},
    {"kind", COLUMN_TEXT, "Its kind", COLUMN_MINOR},
    {"evidence", COLUMN_TEXT, "What shows it", COLUMN_DATA_ONLY},
    {"change", COLUMN_TEXT, "What to do", COLUMN_DATA_ONLY},
};

static const struct table_spec table = {"findings", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

struct result {
    struct findings findings;
    struct document notes;
};

static void *make(const struct order *order) {
    struct result *result = memory_zeroed(1, sizeof *result);
    struct scope scope;
    struct error error;
    if (scope_make(&order->request, order->process, order->device, &scope, &error)) {
        findings_gather(&result->findings, &scope, order->request.render.unit, true);
        say_ending(&order->request, order->process, &scope.survey->end, &result->notes);
        scope_clear(&scope);
    } else {
        document_say(&result->notes, NULL, SENTENCE_WARNING, "%s", error.message);
    }
    report_warn(order->process, true, &result->notes);
    return result;
}

static void destroy(void *made) {
    struct result *result = made;
    findings_clear(&result->findings);
    document_clear(&result->notes);
    free(result);
}

static const struct task_kind kind = {make, destroy};

static void update(struct scene *scene, struct pane *pane) {
    const struct result *result = pane_await(pane, scene, &kind, true);
    if (!pane_renew(pane, scene, HOLDS_TEXT, pane->task.results) || !result) return;
    struct origin origin = scene_origin(scene);
    array_each (finding, &result->findings) {
        struct row *row = table_add_row(document_table(&pane->document, &table), &origin);
        row->key = (uint64_t)(finding - result->findings.items);
        row_text(row, finding->title);
        row_maybe(row, finding->saving, (int64_t)finding->saving);
        row_text(row, finding->kind);
        row_text(row, finding->evidence);
        row_text(row, finding->change);
    }
    sheet_show(&pane->sheet, document_find(&pane->document, table.name));
    if (pane->sheet.table) return;
    pager_paragraph(
        &pane->pager, STYLE_BOLD, pane->width,
        "No failure, no leak, and no advice that would lower the peak. Press w to try a larger change, such "
        "as --checkpoint uniform.");
    pager_gap(&pane->pager);
    pager_document(&pane->pager, &result->notes, pane->width, scene->request.render.unit);
}

static const struct finding *selected(const struct pane *pane) {
    const struct row *row = sheet_selected(&pane->sheet);
    return row ? &((const struct result *)pane->task.result)->findings.items[row->key] : NULL;
}

static void describe(const struct scene *scene, struct pane *pane, const struct finding *finding) {
    struct pager *pager = &pane->pager;
    pager_empty(pager);
    pager_paragraph(pager, strcmp(finding->kind, FINDING_FAILURE) ? STYLE_BOLD : STYLE_ALARM, pane->width,
                    finding->title);
    pager_paragraph(pager, STYLE_PLAIN, pane->width, finding->evidence);
    pager_paragraph(pager, (struct style){COLOUR_ACCENT}, pane->width, finding->change);
    char saving[128];
    snprintf(saving, sizeof saving, "That lowers the %s peak by %s%s.", finding->of_reserved ? "reserved" : "allocated",
             finding->estimated ? "an estimated " : "", request_size(&scene->request, finding->saving).text);
    if (finding->saving) pager_paragraph(pager, STYLE_PLAIN, pane->width, saving);
    pager_gap(pager);
    pager_document(pager, &((const struct result *)pane->task.result)->notes, pane->width, scene->request.render.unit);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    const struct finding *finding = selected(pane);
    if (area.height > 30) scene_draw_strip(scene, &area);
    if (finding) {
        int rows = MINIMUM((int)pane->sheet.shown.count + 1, MAXIMUM(area.height / 3, 2));
        sheet_draw(&pane->sheet, area_take_top(&area, rows), scene->request.render.unit);
        describe(scene, pane, finding);
    }
    area_take_top(&area, 1);
    if (pane->pager.lines.count)
        pager_draw(&pane->pager, area);
    else
        draw_notice(area, "Looking for failures, leaks and savings.");
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    if (action == ACTION_PAGE_UP || action == ACTION_PAGE_DOWN) return pager_act(&pane->pager, action);
    if (action == ACTION_UP || action == ACTION_DOWN) pane->pager.scroll.selected *= !selected(pane);
    if (action != ACTION_OPEN || !selected(pane)) return false;
    travel_to(&scene->subject, selected(pane)->position);
    scene_say(scene, "%s", selected(pane)->title);
    scene->next_view = &timeline_view;
    return true;
}

const struct view findings_view = {
    .name = "Findings",
    .hints = {ACTION_OPEN, ACTION_UP, ACTION_WHAT_IF, ACTION_SEARCH, ACTION_SAVE},
    .update = update,
    .draw = draw,
    .act = act,
};
