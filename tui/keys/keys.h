/* The one table of keys. It gives what a press does, the help screen and the footer. */
#pragma once

#include <stddef.h>

enum key_action {
    ACTION_NONE,

    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_FAR_LEFT,
    ACTION_FAR_RIGHT,
    ACTION_PREVIOUS_EVENT,
    ACTION_NEXT_EVENT,
    ACTION_PREVIOUS_ITERATION,
    ACTION_NEXT_ITERATION,
    ACTION_RUN_START,
    ACTION_RUN_END,
    ACTION_PEAK,
    ACTION_PEAK_IN_SIGHT,
    ACTION_FAILURE,
    ACTION_MARK,
    ACTION_ZOOM_IN,
    ACTION_ZOOM_OUT,
    ACTION_ZOOM_ITERATION,
    ACTION_ZOOM_RUN,
    ACTION_AXIS,
    ACTION_BASELINE,

    ACTION_UP,
    ACTION_DOWN,
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_TOP,
    ACTION_BOTTOM,
    ACTION_NEXT_MATCH,
    ACTION_PREVIOUS_MATCH,
    ACTION_SORT,
    ACTION_REVERSE,

    ACTION_OPEN,
    ACTION_BACK,
    ACTION_BLOCKS,
    ACTION_GROUP,
    ACTION_DEPTH,
    ACTION_SEARCH,
    ACTION_SAVE,
    ACTION_NEXT_VIEW,
    ACTION_PREVIOUS_VIEW,
    ACTION_UNITS,
    ACTION_NEXT_RANK,
    ACTION_PREVIOUS_RANK,
    ACTION_DEVICE,
    ACTION_WHAT_IF,
    ACTION_REDRAW,
    ACTION_HELP,
    ACTION_QUIT,
};

/* One line of the help: an action, or a pair that go opposite ways. */
struct binding {
    const char *section;      /* where a new one begins; or NULL */
    const char *label, *hint; /* the keys and a word, for the footer */
    const char *about;
    struct {
        enum key_action action;
        int presses[10];
    } ways[2];
};

extern const struct binding bindings[];
extern const size_t binding_count;

enum key_action keys_action(int press);
const struct binding *keys_binding(enum key_action action);
