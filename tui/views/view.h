/* A view is a small table of functions over the scene, which all views share, and a pane, which is its own. */
#pragma once

#include "tui/model/travel.h"
#include "tui/terminal/screen.h"
#include "tui/widgets/chart.h"
#include "tui/widgets/pager.h"
#include "tui/widgets/sheet.h"

/* Which blocks the Live view is narrowed to. Zeroed is all. */
struct focus {
    bool has_node;
    uint32_t node;          /* NODE_NONE is what no module owns */
    uint64_t address, size; /* of a segment */
};

/* What the stack view tells of. */
struct origin_story {
    uint64_t bytes, blocks;
    struct block block; /* the largest, without its roles */
    struct share share;
};

struct scene {
    struct request request;
    struct subject subject;
    char root[ORDER_TEXT_BYTES]; /* the module that the tree starts from, where this rank has it; or "" */
    bool from_lowest;
    const struct predicted_curve *prediction; /* or NULL */
    uint64_t predictions;                     /* changes whenever that does */
    bool predicting;
    const struct lanes *lanes; /* or NULL */
    struct focus focus;
    struct origin_story story;

    /* A view's answers to the program. */
    const struct view *next_view;
    struct area chart_area; /* as last drawn */
    bool waiting;           /* the frame lacks something that a task is working on */
    char message[1200];
};

/* What a pane's contents were made for. */
struct stamp {
    uint64_t edition, cursor, mark, surveyed, unit, width, own;
};

struct pane {
    struct document document;
    struct sheet sheet; /* keys go to it if it has a table, and else to the pager */
    struct pager pager;
    struct task task;
    struct stamp stamp;
    uint64_t topic;
    int width;
    void *state; /* the view's `state_size` bytes, zeroed at first */
};

struct view {
    const char *name;
    enum key_action hints[10];         /* for the footer, the most useful first */
    const struct view *shares_pane_of; /* whose `update` and `act` then serve this one too */
    bool is_page;                      /* it has no tab, and is made afresh each time that it is opened */
    size_t state_size;
    /* Only `update` is needed. With no `draw`, the pager fills the area. */
    bool (*has_tab)(const struct scene *scene);
    /* Brings the pane up to date. It runs before every key and frame, so it is quick when nothing has changed. */
    void (*update)(struct scene *scene, struct pane *pane);
    void (*draw)(struct scene *scene, struct pane *pane, struct area area);
    /* Has the first say. Returns whether it took the action, or the click. */
    bool (*act)(struct scene *scene, struct pane *pane, enum key_action action);
    bool (*click)(struct scene *scene, struct pane *pane, struct input input);
    void (*write_csv)(const struct scene *scene, FILE *stream); /* for a view whose table is not its sheet */
    void (*clear)(struct pane *pane);
};

static inline const struct view *view_owner(const struct view *view) {
    return view->shares_pane_of ? view->shares_pane_of : view;
}

extern const struct view timeline_view, modules_view, live_view, segments_view, iterations_view, host_view,
    findings_view, what_if_view, ranks_view, stack_view, help_view;

enum { FOLLOWS_CURSOR = 1 << 0, HOLDS_TEXT = 1 << 1 /* and so depends on the unit and the width */ };

/* Whether the contents must be made again; if so, they have been emptied. `own` is whatever else they depend on. */
bool pane_renew(struct pane *pane, const struct scene *scene, unsigned depends, uint64_t own);
/* The result of the pane's task for the subject, or NULL while that is at work. */
void *pane_await(struct pane *pane, struct scene *scene, const struct task_kind *kind, bool needs_survey);

void scene_say(struct scene *scene, const char *format, ...) __attribute__((format(printf, 2, 3)));
struct origin scene_origin(const struct scene *scene);
/* The phrase for an instant, without the root's name if `width` calls for that. The module's name starts at
 * `*module`. The caller frees it. */
char *scene_instant(const struct scene *scene, const struct instant *instant, int width, size_t *module);

/* These take rows off the top of `area`. The chart has its legend; the strip is a low one for above a table. */
void scene_draw_chart(struct scene *scene, struct area *area, int height);
void scene_draw_strip(struct scene *scene, struct area *area);
void scene_draw_cursor(struct scene *scene, struct area *area);
/* Says why there is nothing else to see. */
void draw_notice(struct area area, const char *text);
/* "activation 12.0  parameter 3.5", largest first, with their glyphs. */
void draw_split(struct pen *pen, const uint64_t *categories, enum unit unit);
