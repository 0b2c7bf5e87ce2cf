#include "analyze/document/fold.h"

#include "analyze/document/cell.h"
#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <ctype.h>
#include <math.h>

enum { SHORTEST_RUN = 3, MOST_DIGITS = 9 };
static const double tolerance = 0.02; /* the allocator rounds equal tensors up to unequal blocks */

struct folding {
    const struct table_spec *spec;
    size_t tree; /* the column */
    struct table_lines *result;
};

static const char *label_of(const struct row *row, size_t tree) {
    return row->label ? row->label : row->cells[tree].known ? row->cells[tree].text : "";
}

/* The last number in a label's first word. */
struct numbering {
    size_t start, end;
    long number;
};

static struct numbering numbering_of(const char *label) {
    struct numbering found = {.end = strcspn(label, " ")};
    while (found.end && !isdigit((unsigned char)label[found.end - 1])) found.end--;
    for (found.start = found.end; found.start && isdigit((unsigned char)label[found.start - 1]);) found.start--;
    bool usable = found.end && found.end - found.start <= MOST_DIGITS;
    found.number = usable ? strtol(label + found.start, NULL, 10) : -1;
    return found;
}

static bool is_numbered_after(const char *first, const char *other, size_t steps) {
    struct numbering a = numbering_of(first), b = numbering_of(other);
    return a.number >= 0 && b.number == a.number + (long)steps && a.start == b.start &&
           !strncmp(first, other, a.start) && !strcmp(first + a.end, other + b.end);
}

static bool has_to_match(const struct column *column) {
    return column->type != COLUMN_TREE && !(column->flags & (COLUMN_VARIES | COLUMN_DATA_ONLY));
}

static const struct cell *extreme(const struct table_line *line, size_t column, bool highest) {
    return line->extremes ? &line->extremes[2 * column + highest] : &line->row->cells[column];
}

static double largest_size(const struct row *row) {
    double largest = 0;
    for (size_t i = 0; i < row->spec->column_count; i++)
        if (column_holds_bytes(row->spec->columns[i].type) && has_to_match(&row->spec->columns[i]))
            largest = fmax(largest, fabs((double)row->cells[i].integer));
    return largest;
}

static bool rows_match(const struct row *a, const struct row *b, double slack) {
    for (size_t i = 0; i < a->spec->column_count; i++) {
        const struct column *column = &a->spec->columns[i];
        const struct cell *x = &a->cells[i], *y = &b->cells[i];
        if (!has_to_match(column) || !cell_compare(x, y, column->type)) continue;
        if (x->known != y->known) return false;
        if (column_holds_bytes(column->type) && fabs((double)x->integer - (double)y->integer) <= slack) continue;
        if (column_holds_number(column->type) && fabs(x->number - y->number) <= fabs(x->number) * tolerance) continue;
        return false;
    }
    return a->origin.rank == b->origin.rank && a->origin.device == b->origin.device &&
           a->origin.attempt == b->origin.attempt;
}

static bool subtrees_match(const struct folding *folding, const struct table_line *a, const struct table_line *b,
                           size_t size) {
    double slack = largest_size(a->row) * tolerance;
    for (size_t i = 0; i < size; i++) {
        if (a[i].row->depth != b[i].row->depth || a[i].alike != b[i].alike) return false;
        if (i && strcmp(label_of(a[i].row, folding->tree), label_of(b[i].row, folding->tree)) != 0) return false;
        if (!rows_match(a[i].row, b[i].row, slack)) return false;
    }
    return true;
}

static void absorb(const struct table_spec *spec, struct table_line *kept, struct table_line *other) {
    if (!kept->extremes) {
        kept->extremes = memory_zeroed(2 * spec->column_count, sizeof *kept->extremes);
        for (size_t i = 0; i < 2 * spec->column_count; i++) kept->extremes[i] = kept->row->cells[i / 2];
    }
    for (size_t i = 0; i < 2 * spec->column_count; i++) {
        const struct cell *cell = extreme(other, i / 2, i % 2);
        int order = cell_compare(cell, &kept->extremes[i], spec->columns[i / 2].type);
        if (i % 2 ? order > 0 : order < 0) kept->extremes[i] = *cell;
    }
    free(other->extremes);
}

static size_t subtree_size(const struct table_line *line, const struct table_line *end) {
    const struct table_line *next = line + 1;
    while (next < end && next->row->depth > line->row->depth) next++;
    return (size_t)(next - line);
}

static size_t run_length(const struct folding *folding, const struct table_line *first, const struct table_line *end) {
    size_t size = subtree_size(first, end), length = 1;
    for (const struct table_line *next = first + size; next < end; next += size, length++) {
        if (!is_numbered_after(label_of(first->row, folding->tree), label_of(next->row, folding->tree), length)) break;
        if (subtree_size(next, end) != size || !subtrees_match(folding, first, next, size)) break;
    }
    return length;
}

/* Folds the runs among siblings at one depth, whose subtrees are already folded. */
static void fold_depth(const struct folding *folding, unsigned depth) {
    struct table_line *start = folding->result->lines.items, *end = start + folding->result->lines.count, *kept = start;
    for (struct table_line *line = start; line < end;) {
        size_t length = line->row->depth == depth ? run_length(folding, line, end) : 1;
        if (length < SHORTEST_RUN) {
            *kept++ = *line++;
            continue;
        }
        size_t size = subtree_size(line, end);
        line->alike = length;
        line->last = line[(length - 1) * size].row;
        for (size_t i = size; i < length * size; i++) absorb(folding->spec, &line[i % size], &line[i]);
        memmove(kept, line, size * sizeof *line);
        kept += size;
        line += length * size;
        folding->result->folded = true;
    }
    folding->result->lines.count = (size_t)(kept - start);
}

void table_lines_build(struct table_lines *lines, const struct table *table, bool unfold) {
    unsigned deepest = 0;
    array_each (row, &table->rows) {
        if ((*row)->data_only) continue;
        *array_push(&lines->lines) = (struct table_line){*row, *row, 1};
        deepest = MAXIMUM(deepest, (*row)->depth);
    }
    struct folding folding = {table->spec, 0, lines};
    while (folding.tree < table->spec->column_count && table->spec->columns[folding.tree].type != COLUMN_TREE)
        folding.tree++;
    if (unfold || folding.tree == table->spec->column_count || !lines->lines.count) return;
    for (unsigned depth = MINIMUM(deepest, LIMIT_NESTING) + 1; depth--;) fold_depth(&folding, depth);
}

void table_lines_clear(struct table_lines *lines) {
    array_each (line, &lines->lines) free(line->extremes);
    array_clear(&lines->lines);
    lines->folded = false;
}

static char *run_label(const struct table_line *line, size_t tree, const char *dots) {
    const char *first = label_of(line->row, tree), *last = label_of(line->last, tree);
    char *label = text_format("%.*s%s%s (%zu alike, each)", (int)numbering_of(first).end, first, dots,
                              last + numbering_of(last).start, line->alike);
    char *safe = display_safe(label);
    free(label);
    return safe;
}

char *table_line_text(const struct table_line *line, size_t column, enum unit unit, bool unicode) {
    enum column_type type = line->row->spec->columns[column].type;
    const char *dots = unicode ? "\u2026" : "..";
    if (type == COLUMN_TREE && line->alike > 1) return run_label(line, column, dots);
    if (type == COLUMN_TREE || !line->extremes) return row_cell_text(line->row, column, unit);
    char *lowest = cell_text(extreme(line, column, false), type, unit);
    char *highest = cell_text(extreme(line, column, true), type, unit);
    char *text = strcmp(lowest, highest) != 0 ? text_format("%s%s%s", lowest, dots, highest) : memory_string(lowest);
    free(lowest);
    free(highest);
    return text;
}
