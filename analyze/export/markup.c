#include "analyze/export/markup.h"

#include "formats/cli/display.h"

#include <stdlib.h>
#include <string.h>

const enum category markup_stacking[CATEGORY_COUNT] = {CATEGORY_PARAMETER,
                                                       CATEGORY_BUFFER,
                                                       CATEGORY_OPTIMIZER,
                                                       CATEGORY_WORKSPACE,
                                                       CATEGORY_OTHER,
                                                       CATEGORY_GRADIENT,
                                                       CATEGORY_INPUT,
                                                       CATEGORY_ACTIVATION,
                                                       CATEGORY_UNSHARDED_PARAMETER,
                                                       CATEGORY_UNSHARDED_GRADIENT,
                                                       CATEGORY_ALL_GATHER,
                                                       CATEGORY_REDUCE_SCATTER,
                                                       CATEGORY_TEMPORARY};

/* The five large ones stay apart for people who are colour-blind. */
static const char *const colours[CATEGORY_COUNT] = {[CATEGORY_PARAMETER] = "#2b6cb0",
                                                    [CATEGORY_BUFFER] = "#7b6fd0",
                                                    [CATEGORY_GRADIENT] = "#1a9e7a",
                                                    [CATEGORY_OPTIMIZER] = "#6cb8e6",
                                                    [CATEGORY_ACTIVATION] = "#eda72c",
                                                    [CATEGORY_TEMPORARY] = "#d1552b",
                                                    [CATEGORY_INPUT] = "#cf7fae",
                                                    [CATEGORY_WORKSPACE] = "#8a6a4f",
                                                    [CATEGORY_OTHER] = "#9aa1a9",
                                                    [CATEGORY_UNSHARDED_PARAMETER] = "#5546a8",
                                                    [CATEGORY_UNSHARDED_GRADIENT] = "#7bc96f",
                                                    [CATEGORY_ALL_GATHER] = "#b79ce8",
                                                    [CATEGORY_REDUCE_SCATTER] = "#3d6b35"};

void markup_text(struct buffer *buffer, const char *text, size_t most) {
    char *safe = display_safe(text), *shown = display_shorten(safe, most, SHORTEN_MIDDLE, true);
    size_t end = buffer->size + 8 * most; /* marks that combine take no cells, however many there are */
    for (const char *next = shown; *next && buffer->size < end;) {
        const char *start = next;
        uint32_t character = character_take(&next);
        if (character < 0x80 && strchr("<>&\"'", (int)character))
            buffer_print(buffer, "&#%u;", character);
        else if ((character & 0xfffe) == 0xfffe) /* XML forbids these two */
            buffer_print(buffer, "?");
        else
            buffer_append(buffer, start, (size_t)(next - start));
    }
    free(safe);
    free(shown);
}

void markup_style(struct buffer *buffer) {
    buffer_print(
        buffer, "%s",
        ":root{--paper:#fff;--ink:#1c2128;--faint:#5c6570;--rule:#e1e4e8;--alarm:#c01f2f}"
        "@media(prefers-color-scheme:dark){:root{--paper:#14181d;--ink:#e4e8ec;--faint:#9aa4af;--rule:#30363d;--alarm:#"
        "ff7b72}}\n"
        "svg text{font:12px system-ui,sans-serif;fill:var(--faint)}"
        "svg .ink{fill:var(--ink)}svg .title{font-size:15px;font-weight:600;fill:var(--ink)}"
        "svg .alarm{fill:var(--alarm);font-weight:600}svg .end{text-anchor:end}svg .middle{text-anchor:middle}"
        "svg .halo{paint-order:stroke;stroke:var(--paper);stroke-width:3px}"
        ".paper{fill:var(--paper)}.rule{stroke:var(--rule)}.band{fill:var(--rule)}"
        ".reserved{fill:none;stroke:var(--faint);stroke-dasharray:4 3}.failure{stroke:var(--alarm);stroke-width:1.5}"
        ".probe{fill:var(--ink);fill-opacity:0}.probe:hover{fill-opacity:.15}\n");
    for (int category = 0; category < CATEGORY_COUNT; category++)
        buffer_print(buffer, ".c%d{fill:%s;background:%s}", category, colours[category], colours[category]);
}
