#include "tui/terminal/theme.h"

#include <curses.h>

enum { OWN = -1 }; /* the terminal's own foreground or background */

struct shade {
    short of_256, of_8;
};

static const struct shade shades[COLOUR_CATEGORY] = {
    [COLOUR_PLAIN] = {OWN, OWN},        [COLOUR_FAINT] = {244, OWN},
    [COLOUR_ACCENT] = {32, COLOR_CYAN}, [COLOUR_WARNING] = {166, COLOR_MAGENTA},
    [COLOUR_ALARM] = {196, COLOR_RED},  [COLOUR_INK] = {16, COLOR_BLACK},
};

static const struct {
    struct shade shade;
    bool alone_in_8;
    const char *pattern, *letter;
} looks[CATEGORY_COUNT] = {
    [CATEGORY_PARAMETER] = {{68, COLOR_BLUE}, true, "█", "#"},
    [CATEGORY_BUFFER] = {{103, COLOR_BLUE}, false, "b", "b"},
    [CATEGORY_GRADIENT] = {{168, COLOR_RED}, true, "▓", "%"},
    [CATEGORY_OPTIMIZER] = {{98, COLOR_MAGENTA}, true, "▒", "="},
    [CATEGORY_ACTIVATION] = {{71, COLOR_GREEN}, true, "░", "+"},
    [CATEGORY_TEMPORARY] = {{178, COLOR_YELLOW}, true, "▚", ":"},
    [CATEGORY_INPUT] = {{44, COLOR_CYAN}, true, "i", "i"},
    [CATEGORY_WORKSPACE] = {{137, COLOR_YELLOW}, false, "w", "w"},
    [CATEGORY_OTHER] = {{246, OWN}, false, "o", "o"},
    [CATEGORY_UNSHARDED_PARAMETER] = {{111, COLOR_BLUE}, false, "P", "P"},
    [CATEGORY_UNSHARDED_GRADIENT] = {{211, COLOR_RED}, false, "G", "G"},
    [CATEGORY_ALL_GATHER] = {{30, COLOR_CYAN}, false, "A", "A"},
    [CATEGORY_REDUCE_SCATTER] = {{202, COLOR_MAGENTA}, false, "R", "R"},
};

static int colours; /* 0, 8 or 256 */
static bool has_unicode;

void theme_start(bool colour, bool unicode) {
    has_unicode = unicode;
    if (colour && has_colors() && start_color() == OK && use_default_colors() == OK)
        colours = COLORS == 256 ? 256 : COLORS >= 8 ? 8 : 0; /* with direct colour, only the first 8 are a palette */
}

bool theme_has_colour(void) { return colours; }
bool theme_has_unicode(void) { return has_unicode; }

static short number_of(enum colour colour) {
    struct shade shade = colour < COLOUR_CATEGORY ? shades[colour] : looks[colour - COLOUR_CATEGORY].shade;
    return colours == 256 ? shade.of_256 : shade.of_8;
}

static short pair_of(short fore, short back) {
    static short pairs[257][257], count;
    short *pair = &pairs[fore + 1][back + 1];
    if (!*pair && (fore != OWN || back != OWN) && count + 1 < COLOR_PAIRS) init_pair(*pair = ++count, fore, back);
    return *pair;
}

void theme_use(struct style style) {
    attr_t attributes = (style.bold ? A_BOLD : 0) | (style.reverse ? A_REVERSE : 0) |
                        (style.underline ? A_UNDERLINE : 0) | (style.fore == COLOUR_FAINT && colours < 256 ? A_DIM : 0);
    attr_set(attributes, colours ? pair_of(number_of(style.fore), number_of(style.back)) : 0, NULL);
}

bool category_is_solid(enum category category) {
    return has_unicode && (colours == 256 || (colours && looks[category].alone_in_8));
}

const char *category_glyph(enum category category) {
    return category_is_solid(category) ? "█" : glyph(looks[category].pattern, looks[category].letter);
}
