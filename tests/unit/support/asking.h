/* Runs a report on a story, and reads its document. */
#pragma once

#include "analyze/commands/commands.h"
#include "tests/unit/support/story.h"

struct asking {
    struct run *run;
    struct document document;
};

/* Ends the story and removes its file. */
static inline struct asking ask(struct story *story, const char *report, enum format format) {
    struct error error = {""};
    const char *path = story->path;
    story_end(story);
    struct asking asking = {run_open(&path, 1, NULL, &error)};
    story_remove(story);
    assert_non_null(asking.run);
    struct request request = request_default(asking.run);
    request.render.format = format;
    if (!report_run(report_find(report), &request, &asking.document, &error)) fail_msg("%s", error.message);
    return asking;
}

static inline void asking_clear(struct asking *asking) {
    document_clear(&asking->document);
    run_close(asking->run);
}

static inline size_t asked_rows(const struct asking *asking, const char *name) {
    const struct table *table = document_find(&asking->document, name);
    return table ? table->rows.count : 0;
}

static inline const struct cell *asked_cell(const struct asking *asking, const char *name, size_t row,
                                            const char *column) {
    const struct table *table = document_find(&asking->document, name);
    assert_true(row < asked_rows(asking, name) && table_column(table->spec, column) >= 0);
    return &table->rows.items[row]->cells[table_column(table->spec, column)];
}

static inline bool document_says(const struct document *document, const char *words) {
    array_each (item, &document->items) {
        if (item->text && strstr(item->text, words)) return true;
    }
    return false;
}
