#include "formats/event/shape.h"

#include <stdlib.h>
#include <string.h>

struct shape shape_parse(const char *text) {
    struct shape shape = {0};
    const char *mark = strrchr(text, '[');
    if (!mark || mark[1] == ']') return shape;
    for (shape.elements = 1; mark; mark = strchr(mark + 1, ',')) {
        uint64_t length = strtoull(mark + 1, NULL, 10); /* a symbolic one is "?" */
        if (shape.rank < 2) *(shape.rank ? &shape.columns : &shape.rows) = length;
        shape.rank++;
        shape.elements *= (double)length;
    }
    return shape;
}
