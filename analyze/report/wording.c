#include "analyze/report/wording.h"

#include "analyze/replay/stacks.h"

enum { MOST_CATEGORIES = 4 };

static struct phrase phrase_taken(struct buffer *text) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s", buffer_text(text));
    buffer_clear(text);
    return phrase;
}

void row_named_line(struct row *row, const struct process *process, uint32_t frame, const char *name) {
    struct source_line line = stack_frame_line(process, frame);
    row_text(row, name);
    row_text(row, line.file);
    row_maybe(row, line.file, line.line);
    row_text(row, line.function);
}

void row_source_line(struct row *row, const struct process *process, uint32_t frame) {
    char *name = stack_frame_text(process, frame);
    row_named_line(row, process, frame, name);
    free(name);
}

const char *wording_base_name(const char *path) {
    for (const char *slash; (slash = strpbrk(path, "/\\"));) path = slash + 1;
    return path;
}

struct phrase wording_percent(uint64_t part, uint64_t whole) {
    struct phrase phrase = {"under 1%"};
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    if (percent >= 1 || !part) snprintf(phrase.text, sizeof phrase.text, "%.0f%%", percent);
    return phrase;
}

struct phrase wording_place(const struct process *process, uint32_t stack) {
    struct buffer text = {0};
    uint32_t code = stack_code_frame(process, stack);
    buffer_print(&text, "%s", stack ? phrase_line(process, stack).text : "a line that was not recorded");
    if (code != stack_user_frame(process, stack)) {
        char *inner = stack_frame_text(process, code);
        buffer_print(&text, " (through %s)", inner);
        free(inner);
    }
    return phrase_taken(&text);
}

struct phrase wording_categories(const uint64_t *categories, enum unit unit) {
    uint64_t left[CATEGORY_COUNT], total = 0;
    struct buffer text = {0};
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        total += left[category] = categories[category];
    for (size_t shown = 0; shown < MOST_CATEGORIES; shown++) {
        enum category largest = 0;
        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            if (left[category] > left[largest]) largest = category;
        if (left[largest] <= total / 100) break;
        buffer_print(&text, "%s%s %s", shown ? ", " : "", category_name(largest), size_text(left[largest], unit).text);
        left[largest] = 0;
    }
    return phrase_taken(&text);
}
