#include "analyze/export/html.h"

#include "analyze/document/escape.h"
#include "analyze/measure/timeline.h"

enum { ROW_BYTES = 380, LONGEST_LABEL = 60, OPEN_PERCENT = 25, MOST_OPEN_CHILDREN = 12 };

struct branches {
    struct buffer *page;
    const struct scope *scope;
    const struct tree *tree;
    struct ownership *owned;
    bool *shown;
    enum unit unit;
    size_t end; /* of the room in the page */
};

void html_bar(struct buffer *page, const uint64_t *categories, uint64_t whole) {
    buffer_print(page, "<span class=bar>");
    for (size_t layer = 0; layer < CATEGORY_COUNT; layer++) {
        double percent = 100.0 * (double)categories[stacking_order[layer]] / (double)MAXIMUM(whole, 1);
        if (percent >= 0.1) buffer_print(page, "<i class=c%d style=width:%.1f%%></i>", stacking_order[layer], percent);
    }
    buffer_print(page, "</span>");
}

struct candidate {
    uint64_t bytes;
    uint32_t node;
};

static int largest_first(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->node, b->node);
}

/* A parent owns at least what a child does, and comes before it, so the largest always make a whole tree. */
static size_t choose(struct branches *branches, size_t most) {
    ARRAY(struct candidate) candidates = {0};
    for (uint32_t node = 0; node < branches->tree->nodes.count; node++)
        if (tree_contains(branches->tree, branches->scope->root, node) &&
            (branches->scope->survey->nodes[node].ran || branches->scope->levels->nodes[node].owned))
            *array_push(&candidates) = (struct candidate){branches->owned[node].bytes, node};
    array_sort(&candidates, largest_first);
    for (size_t i = 0; i < MINIMUM(candidates.count, most); i++) branches->shown[candidates.items[i].node] = true;
    size_t left_out = candidates.count - MINIMUM(candidates.count, most);
    array_clear(&candidates);
    return left_out;
}

static void put_size(const struct branches *branches, bool known, uint64_t bytes) {
    buffer_print(branches->page, "<u>");
    escape_html(branches->page, known ? size_number(bytes, branches->unit).text : "-", LONGEST_LABEL);
    buffer_print(branches->page, "</u>");
}

static void put_cells(const struct branches *branches, uint32_t index) {
    const struct node *node = &branches->tree->nodes.items[index];
    const struct node_peaks *peaks = &branches->scope->levels->nodes[index];
    struct buffer *page = branches->page;
    buffer_print(page, "<b>");
    escape_html(page, node->label, LONGEST_LABEL);
    if (index && node->class_name && strcmp(node->class_name, node->label) != 0) {
        buffer_print(page, " <small>");
        escape_html(page, node->class_name, LONGEST_LABEL);
        buffer_print(page, "</small>");
    }
    buffer_print(page, "</b>");
    put_size(branches, true, branches->owned[index].bytes);
    html_bar(page, branches->owned[index].categories, branches->scope->levels->peak_allocated);
    put_size(branches, !index || branches->scope->survey->nodes[index].ran, peaks->during);
    put_size(branches, true, peaks->owned);
}

static uint32_t after(const struct branches *branches, uint32_t node) {
    return MAXIMUM(branches->tree->nodes.items[node].end, node + 1);
}

/* The tree's depth is bounded, and so is this recursion's. */
static void put_branch(const struct branches *branches, uint32_t index) {
    if (!branches->shown[index] || branches->page->size > branches->end) return;
    uint32_t end = after(branches, index), children = 0;
    for (uint32_t child = index + 1; child < end; child = after(branches, child)) children += branches->shown[child];
    bool is_open = branches->owned[index].bytes > branches->scope->levels->peak_allocated / 100 * OPEN_PERCENT &&
                   children <= MOST_OPEN_CHILDREN;
    buffer_print(branches->page, "%s",
                 !children ? "<div class=row>"
                 : is_open ? "<details open><summary class=row>"
                           : "<details><summary class=row>");
    put_cells(branches, index);
    buffer_print(branches->page, "%s", children ? "</summary>\n" : "</div>\n");
    for (uint32_t child = index + 1; child < end; child = after(branches, child)) put_branch(branches, child);
    if (children) buffer_print(branches->page, "</details>");
}

void html_tree(struct buffer *page, const struct request *request, const struct scope *scope,
               const struct moment *moment, size_t most_bytes) {
    const struct tree *tree = &scope->process->tree;
    struct branches branches = {page,
                                scope,
                                tree,
                                ownership_gather(scope->process, moment, scope->device),
                                memory_zeroed(tree->nodes.count, sizeof(bool)),
                                unit_resolve(request->render.unit, scope->levels->peak_allocated),
                                page->size + most_bytes};
    size_t left_out = choose(&branches, most_bytes / ROW_BYTES);
    const char *unit = unit_name(branches.unit);
    buffer_print(page,
                 "<div class=tree><div class='row head'><b>module</b><u title='Owned when the device peaked'>at_peak "
                 "(%s)</u><span class=bar></span>"
                 "<u title='The highest total of the device while it ran'>peak_during</u><u title='The most that it "
                 "ever owned'>peak_owned</u></div>\n",
                 unit);
    if (scope->root) put_branch(&branches, scope->root);
    for (uint32_t root = 1; !scope->root && root < tree->nodes.count; root = after(&branches, root))
        put_branch(&branches, root);
    if (!scope->root) put_branch(&branches, NODE_NONE);
    buffer_print(page, "</div>\n");
    if (left_out || page->size > branches.end)
        buffer_print(page, "<p class=note>Some modules are left out, to keep this page small; <code>memreport "
                           "modules</code> has them all.</p>\n");
    free(branches.owned);
    free(branches.shown);
}
