#include "tui/views/view.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

enum { LEAST_HEIGHT_FOR_STRIP = 14, LEAST_WIDTH_FOR_LEGEND = 56, LEAST_HEIGHT_FOR_LEGEND = 9 };

bool pane_renew(struct pane *pane, const struct scene *scene, unsigned depends, uint64_t own) {
    const struct subject *subject = &scene->subject;
    struct stamp stamp = {.edition = subject->edition, .surveyed = subject->survey != NULL, .own = own};
    if (depends & FOLLOWS_CURSOR) {
        stamp.cursor = subject->cursor;
        stamp.mark = subject->has_mark ? subject->mark : POSITION_END;
    }
    if (depends & HOLDS_TEXT) {
        stamp.unit = scene->request.render.unit;
        stamp.width = (uint64_t)pane->width;
    }
    if (!memcmp(&stamp, &pane->stamp, sizeof stamp)) return false;
    pane->stamp = stamp;
    if (pane->topic != subject->topic) sheet_reset(&pane->sheet);
    pane->topic = subject->topic;
    sheet_show(&pane->sheet, NULL);
    pager_empty(&pane->pager);
    document_clear(&pane->document);
    return true;
}

void *pane_await(struct pane *pane, struct scene *scene, const struct task_kind *kind, bool needs_survey) {
    void *result = NULL;
    if (scene->subject.survey || !needs_survey) {
        struct order order = subject_order(&scene->subject, &scene->request);
        order.edition = order.edition * UNIT_COUNT + order.request.render.unit; /* sentences hold sizes */
        result = task_result(&pane->task, kind, &order);
    }
    scene->waiting |= !result || pane->task.started;
    return result;
}

void scene_say(struct scene *scene, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scene->message, sizeof scene->message, format, arguments);
    va_end(arguments);
}

struct origin scene_origin(const struct scene *scene) {
    return process_origin(scene->subject.process, (int)scene->subject.device);
}

static struct chart scene_chart(struct scene *scene) {
    return (struct chart){&scene->subject, scene->request.render.unit, scene->from_lowest,
                          .prediction = scene->prediction, .lanes = scene->lanes};
}

char *scene_instant(const struct scene *scene, const struct instant *instant, int width, size_t *module) {
    const struct process *process = scene->subject.process;
    struct phrase whole = phrase_instant(process, instant);
    *module = strlen(phrase_instant(process, &(struct instant){.context = instant->context}).text);
    if (!instant->node) return memory_string(whole.text);
    *module += strlen(" of ");
    const char *name = node_name(process, instant->node);
    const char *root = node_name(process, tree_ancestor(&process->tree, instant->node, 1));
    if (text_cells(whole.text) > width && strlen(name) > strlen(root)) name += strlen(root) + 1;
    return text_format("%.*s%s", (int)*module, whole.text, name);
}

void scene_draw_chart(struct scene *scene, struct area *area, int height) {
    struct chart chart = scene_chart(scene);
    struct area strip = area_take_top(area, height);
    if (strip.width >= LEAST_WIDTH_FOR_LEGEND) legend_draw(&chart, area_take_right(&strip, legend_width(&chart)));
    scene->chart_area = chart_show(&chart, strip);
}

void scene_draw_strip(struct scene *scene, struct area *area) {
    int height = area->height < LEAST_HEIGHT_FOR_STRIP ? 0 : MAXIMUM(area->height / 5, 4);
    if (height >= LEAST_HEIGHT_FOR_LEGEND) {
        scene_draw_chart(scene, area, height);
    } else if (height) {
        struct chart chart = scene_chart(scene);
        chart.brief = true;
        chart.lanes = NULL;
        scene->chart_area = chart_show(&chart, area_take_top(area, height));
    }
    scene_draw_cursor(scene, area);
}

void scene_draw_cursor(struct scene *scene, struct area *area) {
    struct subject *subject = &scene->subject;
    const struct moment *moment = subject_cursor(subject)->moment;
    const struct probe *mark = subject_mark(subject);
    uint64_t allocated = moment->devices[subject->device].allocated;
    struct pen pen = pen_at(area_take_top(area, 1), 0);
    pen_text(&pen, STYLE_ACCENT, glyph(" ▲ ", " ^ "));
    pen_text(&pen, STYLE_BOLD, request_size(&scene->request, allocated).text);
    if (mark) {
        uint64_t before = mark->moment->devices[subject->device].allocated;
        pen_print(&pen, STYLE_WARNING, " (%s%s since the mark)", allocated < before ? "-" : "+",
                  request_size(&scene->request, allocated < before ? before - allocated : allocated - before).text);
    } else if (subject->cursor == subject->peak.position) {
        pen_text(&pen, STYLE_PLAIN, ", the peak,");
    }
    char time[48] = "";
    if (!catalog_fact(subject->process->catalog, FACT_NO_TIMES))
        snprintf(time, sizeof time, " at %.3f s", (double)moment->instant.time / 1e6);
    int room = pen_room(&pen) - (int)strlen(time) - 4;
    size_t module;
    char *where = scene_instant(scene, &moment->instant, room, &module);
    pen_print(&pen, STYLE_PLAIN, "%s in ", text_cells(where) <= room ? time : "");
    pen_print(&pen, STYLE_PLAIN, "%.*s", (int)module, where);
    pen_field(&pen, STYLE_PLAIN, where + module, pen_room(&pen), SHORTEN_START);
    free(where);
}

void draw_notice(struct area area, const char *text) {
    struct pager pager = {0};
    area_take_top(&area, area.height > 4);
    pager_paragraph(&pager, STYLE_FAINT, area.width, text);
    pager_draw(&pager, area);
    pager_empty(&pager);
}

void draw_split(struct pen *pen, const uint64_t *categories, enum unit unit) {
    uint64_t left[CATEGORY_COUNT];
    memcpy(left, categories, sizeof left);
    for (enum category largest; left[largest = category_largest(left)]; left[largest] = 0) {
        struct size_text size = size_number(left[largest], unit);
        if (pen_room(pen) < (int)(strlen(category_name(largest)) + strlen(size.text)) + 6) {
            pen_text(pen, STYLE_FAINT, glyph(" …", " ..."));
            return;
        }
        pen_print(pen, category_style(largest), "  %s", category_is_solid(largest) ? "■" : category_glyph(largest));
        pen_print(pen, STYLE_PLAIN, " %s %s", category_name(largest), size.text);
    }
}
