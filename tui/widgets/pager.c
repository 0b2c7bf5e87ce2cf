#include "tui/widgets/pager.h"

enum { LEAST_WIDTH = 20, MOST_PROSE_WIDTH = 120 };

void pager_empty(struct pager *pager) {
    array_each (line, &pager->lines) {
        free(line->lead);
        free(line->text);
    }
    array_clear(&pager->lines);
}

void pager_add(struct pager *pager, struct style lead_style, const char *lead, struct style style, const char *text) {
    *array_push(&pager->lines) = (struct pager_line){memory_string(lead), memory_string(text), lead_style, style};
}

/* Each of `text`'s lines ends in a line feed. */
static void add_lines(struct pager *pager, struct style first, struct style rest, char *text) {
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        pager_add(pager, STYLE_PLAIN, "", line == text ? first : rest, line);
    }
}

void pager_paragraph(struct pager *pager, struct style style, int width, const char *text) {
    char *safe = display_safe(text);
    struct buffer wrapped = {0};
    display_wrap(&wrapped, safe, 0, 0, (size_t)MAXIMUM(MINIMUM(width - 2, MOST_PROSE_WIDTH), LEAST_WIDTH));
    add_lines(pager, style, style, buffer_text(&wrapped));
    buffer_clear(&wrapped);
    free(safe);
}

void pager_gap(struct pager *pager) {
    if (pager->lines.count && *array_last(&pager->lines)->text) pager_add(pager, STYLE_PLAIN, "", STYLE_PLAIN, "");
}

static void add_rendered(struct pager *pager, struct document_item item, int width, enum unit unit) {
    struct document alone = {.items = {&item, 1}};
    struct render_options options = {FORMAT_TABLE, unit, (unsigned)MAXIMUM(width - 2, LEAST_WIDTH),
                                     .unicode = theme_has_unicode()};
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return;
    render_document(&alone, &options, stream, NULL);
    fclose(stream);
    pager_gap(pager);
    add_lines(pager, item.table ? STYLE_BOLD : STYLE_PLAIN, STYLE_PLAIN, text);
    pager_gap(pager);
    free(text);
}

void pager_document(struct pager *pager, const struct document *document, int width, enum unit unit) {
    const struct style styles[] = {[SENTENCE_LEAD] = STYLE_BOLD,
                                   [SENTENCE_TEXT] = STYLE_PLAIN,
                                   [SENTENCE_NOTE] = STYLE_FAINT,
                                   [SENTENCE_WARNING] = STYLE_WARNING};
    array_each (item, &document->items) {
        if (item->table || item->kind == SENTENCE_CODE)
            add_rendered(pager, *item, width, unit);
        else
            pager_paragraph(pager, styles[item->kind], width, item->text);
    }
}

bool pager_act(struct pager *pager, enum key_action action) {
    size_t count = pager->lines.count;
    return scroll_act(&pager->scroll, action, count - MINIMUM(count, (size_t)pager->scroll.height) + 1);
}

bool pager_search(struct pager *pager, const char *text, int step) {
    size_t count = pager->lines.count, from = pager->match ? pager->match - 1 : pager->scroll.top;
    for (size_t distance = step != 0; *text && count && distance <= count; distance++) {
        size_t index = (step < 0 ? from + count - distance : from + distance) % count;
        if (!strcasestr(pager->lines.items[index].text, text) && !strcasestr(pager->lines.items[index].lead, text))
            continue;
        pager->match = index + 1;
        pager->scroll.selected = index - MINIMUM(index, (size_t)pager->scroll.height / 2);
        return true;
    }
    pager->match = 0;
    return false;
}

void pager_draw(struct pager *pager, struct area area) {
    pager->scroll.top = pager->scroll.selected;
    scroll_draw(&pager->scroll, &area, pager->lines.count);
    pager->scroll.selected = pager->scroll.top;
    area_take_left(&area, 1);
    for (size_t i = pager->scroll.top; i < MINIMUM(pager->lines.count, pager->scroll.top + (size_t)area.height); i++) {
        const struct pager_line *line = &pager->lines.items[i];
        struct pen pen = pen_at(area, (int)(i - pager->scroll.top));
        pen_text(&pen, line->lead_style, line->lead);
        pen_text(&pen, i + 1 == pager->match ? STYLE_SELECTED : line->style, line->text);
    }
}
