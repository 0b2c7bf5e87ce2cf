/* Colours and glyphs, chosen for what the terminal can show. The background is never set, and every colour is a
 * middle tone, so that light and dark terminals both work. */
#pragma once

#include "formats/event/event.h"

enum colour {
    COLOUR_PLAIN,
    COLOUR_FAINT,
    COLOUR_ACCENT,
    COLOUR_WARNING,
    COLOUR_ALARM,
    COLOUR_INK,      /* text on top of another colour */
    COLOUR_CATEGORY, /* add an enum category */
};

struct style {
    uint8_t fore, back; /* enum colour */
    bool bold, reverse, underline;
};

#define STYLE_PLAIN ((struct style){COLOUR_PLAIN})
#define STYLE_BOLD ((struct style){.bold = true})
#define STYLE_FAINT ((struct style){COLOUR_FAINT})
#define STYLE_ACCENT ((struct style){COLOUR_ACCENT, .bold = true})
#define STYLE_WARNING ((struct style){COLOUR_WARNING})
#define STYLE_ALARM ((struct style){COLOUR_ALARM, .bold = true})
#define STYLE_SELECTED ((struct style){COLOUR_ACCENT, .reverse = true})

/* After curses has started. */
void theme_start(bool colour, bool unicode);
bool theme_has_colour(void);
bool theme_has_unicode(void);
/* Makes curses write in this style. */
void theme_use(struct style style);

/* Whichever of the two the terminal can show. */
static inline const char *glyph(const char *unicode, const char *ascii) {
    return theme_has_unicode() ? unicode : ascii;
}

static inline struct style category_style(enum category category) {
    return (struct style){(uint8_t)(COLOUR_CATEGORY + category)};
}

/* Whether its colour alone tells it from the others, so that it can be drawn solid, in parts of a cell. */
bool category_is_solid(enum category category);
/* What fills a cell with it. */
const char *category_glyph(enum category category);
