#include "formats/import/profiler_rows.h"

enum { BATCH_ROWS = 1 << 18, RESIDENT_BYTES = 32 << 20 };

void profiler_rows_init(struct profiler_rows *rows) {
    *rows = (struct profiler_rows){0};
    spool_init(&rows->sorted, sizeof(struct profiler_row), RESIDENT_BYTES);
}

void profiler_rows_clear(struct profiler_rows *rows) {
    catalog_clear(&rows->words);
    spool_clear(&rows->sorted);
    array_clear(&rows->batch);
    array_clear(&rows->runs);
}

static int compare_rows(const void *left, const void *right) {
    const struct profiler_row *a = left, *b = right;
    if (a->process != b->process) return COMPARE(a->process, b->process);
    if (a->time != b->time) return COMPARE(a->time, b->time);
    int64_t a_end = a->kind >= PROFILER_FUNCTION ? a->end : INT64_MIN,
            b_end = b->kind >= PROFILER_FUNCTION ? b->end : INT64_MIN;
    return a_end != b_end ? COMPARE(b_end, a_end) : COMPARE(a->order, b->order);
}

static void end_run(struct profiler_rows *rows) {
    array_sort(&rows->batch, compare_rows);
    array_each (row, &rows->batch) *(struct profiler_row *)spool_write(&rows->sorted, rows->sorted.count) = *row;
    rows->batch.count = 0;
}

void profiler_rows_add(struct profiler_rows *rows, struct profiler_row row) {
    row.order = rows->count++;
    *array_push(&rows->batch) = row;
    if (rows->batch.count == BATCH_ROWS) end_run(rows);
}

static void sink(struct profiler_rows *rows, size_t at) {
    struct profiler_run *runs = rows->runs.items;
    for (size_t child; (child = 2 * at + 1) < rows->runs.count; at = child) {
        if (child + 1 < rows->runs.count && compare_rows(&runs[child + 1].head, &runs[child].head) < 0) child++;
        if (compare_rows(&runs[at].head, &runs[child].head) <= 0) return;
        struct profiler_run lower = runs[child];
        runs[child] = runs[at];
        runs[at] = lower;
    }
}

static void take_head(struct profiler_rows *rows, struct profiler_run *run) {
    run->head = *(const struct profiler_row *)spool_read(&rows->sorted, run->next++);
}

void profiler_rows_rewind(struct profiler_rows *rows) {
    end_run(rows);
    array_resize(&rows->runs, DIVIDE_UP(rows->count, BATCH_ROWS));
    for (size_t i = rows->runs.count; i--;) {
        rows->runs.items[i] = (struct profiler_run){i * BATCH_ROWS, MINIMUM((i + 1) * BATCH_ROWS, rows->count)};
        take_head(rows, &rows->runs.items[i]);
        sink(rows, i);
    }
}

bool profiler_rows_next(struct profiler_rows *rows, struct profiler_row *row) {
    if (!rows->runs.count) return false;
    struct profiler_run *first = rows->runs.items;
    *row = first->head;
    if (first->next < first->end)
        take_head(rows, first);
    else
        *first = rows->runs.items[--rows->runs.count];
    sink(rows, 0);
    return true;
}
