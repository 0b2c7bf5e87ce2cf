/* Lines of text to scroll through and search. */
#pragma once

#include "analyze/document/render.h"
#include "tui/widgets/scroll.h"

struct pager_line {
    char *lead, *text; /* `lead` stands before the text, as a line number or a key does */
    struct style lead_style, style;
};

/* Zeroed is empty. */
struct pager {
    ARRAY(struct pager_line) lines;
    struct scroll scroll; /* its selection is the top line */
    size_t match;         /* 1 + the line that the last search found */
};

/* Leaves the place as it is, for the same text at another width. */
void pager_empty(struct pager *pager);
/* Both copy the text. */
void pager_add(struct pager *pager, struct style lead_style, const char *lead, struct style style, const char *text);
void pager_paragraph(struct pager *pager, struct style style, int width, const char *text);
void pager_gap(struct pager *pager);
/* As memreport prints it. */
void pager_document(struct pager *pager, const struct document *document, int width, enum unit unit);

bool pager_act(struct pager *pager, enum key_action action);
/* `step` is 1 or -1 for the next or previous match, and 0 to stay on one. */
bool pager_search(struct pager *pager, const char *text, int step);
void pager_draw(struct pager *pager, struct area area);
