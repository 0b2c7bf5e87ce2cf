#include "tui/widgets/bar.h"

#include "formats/base/memory.h"

#include <math.h>

struct pile pile_of(const double *categories, double offset, double bytes_per_cell) {
    struct pile pile;
    double total = -offset;
    for (size_t i = 0; i < CATEGORY_COUNT; i++) {
        total += categories[stacking_order[i]];
        pile.ends[i] = total > 0 && bytes_per_cell > 0 ? total / bytes_per_cell : 0;
    }
    return pile;
}

static double part_of(const struct pile *pile, size_t layer, int cell) {
    return fmin(pile->ends[layer], cell + 1) - fmax(layer ? pile->ends[layer - 1] : 0, cell);
}

static const char *eighths(int count, bool upright) {
    static const char *const rising[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const widening[] = {"▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    return (upright ? rising : widening)[MAXIMUM(1, MINIMUM(count, 8)) - 1];
}

struct patch pile_patch(const struct pile *pile, int cell, bool upright) {
    double filled = pile->ends[CATEGORY_COUNT - 1] - cell;
    if (filled <= (cell ? 1e-4 : 0)) return (struct patch){0};
    size_t first = 0, second = CATEGORY_COUNT; /* a cell has two colours, which go to the two largest parts */
    for (size_t layer = 1; layer < CATEGORY_COUNT; layer++)
        if (part_of(pile, layer, cell) > part_of(pile, first, cell)) first = layer;
    for (size_t layer = 0; layer < CATEGORY_COUNT; layer++)
        if (layer != first && part_of(pile, layer, cell) > (second < CATEGORY_COUNT ? part_of(pile, second, cell) : 0))
            second = layer;

    enum category main = stacking_order[first];
    struct patch patch = {category_glyph(main), category_style(main), filled > 7.0 / 8, main};
    if (!category_is_solid(main)) {
        if (filled < 0.5) patch.glyph = upright ? "_" : glyph("▏", ".");
    } else if (!patch.full) {
        patch.glyph = eighths((int)ceil(filled * 8), upright);
    } else if (second < CATEGORY_COUNT && category_is_solid(stacking_order[second])) {
        size_t lower = MINIMUM(first, second), upper = MAXIMUM(first, second);
        double below = part_of(pile, lower, cell), above = part_of(pile, upper, cell);
        int count = (int)lround(8 * below / (below + above));
        if (count == 0 || count == 8) return patch;
        patch.glyph = eighths(count, upright);
        patch.style =
            (struct style){category_style(stacking_order[lower]).fore, category_style(stacking_order[upper]).fore};
    }
    return patch;
}

void bar_draw(struct pen *pen, int width, const double *categories, double whole) {
    struct pile pile = pile_of(categories, 0, whole / MAXIMUM(width, 1));
    for (int cell = 0; cell < width; cell++) {
        struct patch patch = pile_patch(&pile, cell, false);
        pen_repeat(pen, patch.style, patch.glyph ? patch.glyph : " ", 1);
    }
}
