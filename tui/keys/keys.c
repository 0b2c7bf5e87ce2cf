#include "tui/keys/keys.h"

#include "formats/base/memory.h"
#include "tui/terminal/screen.h"

/* clang-format off */
const struct binding bindings[] = {
    {"Moving the cursor, which every view follows", "left/right", "move", "By a column, to its highest point (also h, l)",
     {{ACTION_LEFT, {PRESS_LEFT, 'h'}}, {ACTION_RIGHT, {PRESS_RIGHT, 'l'}}}},
    {NULL, "H/L", NULL, "By ten columns (also shift and an arrow)",
     {{ACTION_FAR_LEFT, {PRESS_SHIFT_LEFT, 'H'}}, {ACTION_FAR_RIGHT, {PRESS_SHIFT_RIGHT, 'L'}}}},
    {NULL, ",/.", "event", "By one event", {{ACTION_PREVIOUS_EVENT, {','}}, {ACTION_NEXT_EVENT, {'.'}}}},
    {NULL, "[/]", "iteration", "To the peak of the previous or next iteration",
     {{ACTION_PREVIOUS_ITERATION, {'['}}, {ACTION_NEXT_ITERATION, {']'}}}},
    {NULL, "^/$", NULL, "To the start or the end of the run", {{ACTION_RUN_START, {'^'}}, {ACTION_RUN_END, {'$'}}}},
    {NULL, "p", "peak", "To the peak of the run", {{ACTION_PEAK, {'p'}}}},
    {NULL, "P", NULL, "To the highest point in sight", {{ACTION_PEAK_IN_SIGHT, {'P'}}}},
    {NULL, "o", "oom", "To the next out-of-memory event", {{ACTION_FAILURE, {'o'}}}},
    {NULL, "m", "mark", "Set or clear the mark; tables then show what changed since", {{ACTION_MARK, {'m'}}}},

    {"The timeline", "+/-", "zoom", "Zoom in or out, around the cursor",
     {{ACTION_ZOOM_IN, {'+', '='}}, {ACTION_ZOOM_OUT, {'-', '_'}}}},
    {NULL, "i", NULL, "Zoom to the cursor's iteration", {{ACTION_ZOOM_ITERATION, {'i'}}}},
    {NULL, "z", NULL, "Show the whole run", {{ACTION_ZOOM_RUN, {'z'}}}},
    {NULL, "t", "time", "Space it by time, or by events", {{ACTION_AXIS, {'t'}}}},
    {NULL, "y", NULL, "Start the scale at the lowest point in sight, or at zero", {{ACTION_BASELINE, {'y'}}}},
    {NULL, "w", "what-if", "Draw a prediction over it, from memreport whatif's options", {{ACTION_WHAT_IF, {'w'}}}},

    {"Tables", "up/down", "scroll", "By a row (also k, j)",
     {{ACTION_UP, {PRESS_UP, 'k'}}, {ACTION_DOWN, {PRESS_DOWN, 'j'}}}},
    {NULL, "pgup/pgdn", NULL, "By a page",
     {{ACTION_PAGE_UP, {PRESS_PAGE_UP, PRESS_CONTROL('b')}}, {ACTION_PAGE_DOWN, {PRESS_PAGE_DOWN, PRESS_CONTROL('f')}}}},
    {NULL, "home/end", NULL, "To the first or last row (also g, G)",
     {{ACTION_TOP, {PRESS_HOME, 'g'}}, {ACTION_BOTTOM, {PRESS_END, 'G'}}}},
    {NULL, "enter", "open", "Open or fold a module, show a stack, or go to a row's moment",
     {{ACTION_OPEN, {PRESS_ENTER, ' '}}}},
    {NULL, "esc", "back", "Go back, or up to the parent module", {{ACTION_BACK, {PRESS_ESCAPE, PRESS_BACKSPACE}}}},
    {NULL, "v", "blocks", "View the selected module's live blocks", {{ACTION_BLOCKS, {'v'}}}},
    {NULL, "b", "group by", "Group blocks by line, code, stack, module, category or block",
     {{ACTION_GROUP, {'b'}}}},
    {NULL, "1-9", "depth", "Show modules down to that depth; 0 shows all",
     {{ACTION_DEPTH, {'1', '2', '3', '4', '5', '6', '7', '8', '9', '0'}}}},
    {NULL, "s/S", "sort", "Sort by the next column, or reverse the order",
     {{ACTION_SORT, {'s'}}, {ACTION_REVERSE, {'S'}}}},
    {NULL, "/", "search", "Search, in folded modules too", {{ACTION_SEARCH, {'/'}}}},
    {NULL, "n/N", NULL, "To the next or previous match", {{ACTION_NEXT_MATCH, {'n'}}, {ACTION_PREVIOUS_MATCH, {'N'}}}},
    {NULL, "e", "csv", "Export the table as CSV", {{ACTION_SAVE, {'e'}}}},

    {"Everywhere", "tab", "view", "The next view; with shift, the previous one",
     {{ACTION_NEXT_VIEW, {PRESS_TAB}}, {ACTION_PREVIOUS_VIEW, {PRESS_SHIFT_TAB}}}},
    {NULL, "u", "units", "The next unit", {{ACTION_UNITS, {'u'}}}},
    {NULL, "r/R", "rank", "The next or previous rank", {{ACTION_NEXT_RANK, {'r'}}, {ACTION_PREVIOUS_RANK, {'R'}}}},
    {NULL, "d", "device", "The next device", {{ACTION_DEVICE, {'d'}}}},
    {NULL, "ctrl-l", NULL, "Draw the screen again", {{ACTION_REDRAW, {PRESS_CONTROL('l')}}}},
    {NULL, "?", "help", "This help", {{ACTION_HELP, {'?'}}}},
    {NULL, "q", "quit", "Quit", {{ACTION_QUIT, {'q'}}}},
};
/* clang-format on */

const size_t binding_count = COUNT_OF(bindings);

enum key_action keys_action(int press) {
    for (const struct binding *binding = bindings; binding < bindings + binding_count; binding++)
        for (size_t way = 0; way < COUNT_OF(binding->ways); way++)
            for (size_t i = 0; i < COUNT_OF(binding->ways[way].presses); i++)
                if (press && binding->ways[way].presses[i] == press) return binding->ways[way].action;
    return ACTION_NONE;
}

const struct binding *keys_binding(enum key_action action) {
    for (const struct binding *binding = bindings; binding < bindings + binding_count; binding++)
        if (binding->ways[0].action == action || binding->ways[1].action == action) return binding;
    return NULL;
}
