/* The table of keys, and what the figures mean. */
#include "tui/views/view.h"

enum { KEYS_WIDTH = 13 };

static const struct {
    const char *section, *term, *about;
} terms[] = {
    {"The mouse", "click", "Move the cursor, choose a view or a row, or sort by a heading"},
    {NULL, "click again", "Open the selected row"},
    {NULL, "wheel", "Zoom the timeline, or scroll a table; hold shift to select text"},
    {"The figures", "allocated", "What PyTorch's tensors hold; a column shows its highest event"},
    {NULL, "reserved", "What the caching allocator holds from the device, used or not"},
    {NULL, "at_cursor", "What a module and its children own at the cursor"},
    {NULL, "at_peak", "The same when the device peaked; the top rows add up to the peak"},
    {NULL, "peak_during", "The device's highest total while the module ran"},
    {NULL, "peak_owned", "The most that it ever owned at once; these do not add up"},
    {NULL, "line, code", "Your own innermost line; the innermost line outside PyTorch"},
    {NULL, "F3, B3", "Forward and backward of microbatch 3; W: weights; L: loss"},
};

static void add_line(struct pager *pager, const char *section, const char *term, const char *about) {
    if (section) {
        pager_gap(pager);
        pager_add(pager, STYLE_PLAIN, "", STYLE_BOLD, section);
    }
    char lead[64];
    snprintf(lead, sizeof lead, " %-*s", KEYS_WIDTH - 1, term);
    pager_add(pager, STYLE_ACCENT, lead, STYLE_PLAIN, about);
}

static void update(struct scene *scene, struct pane *pane) {
    if (!pane_renew(pane, scene, 0, 0)) return;
    for (size_t i = 0; i < binding_count; i++)
        add_line(&pane->pager, bindings[i].section, bindings[i].label, bindings[i].about);
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        add_line(&pane->pager, terms[i].section, terms[i].term, terms[i].about);
}

const struct view help_view = {
    .name = "Help",
    .hints = {ACTION_UP, ACTION_SEARCH},
    .is_page = true,
    .update = update,
};
