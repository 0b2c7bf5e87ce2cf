#include "analyze/document/origin.h"

#include "analyze/document/cell.h"
#include "formats/event/event.h"

const struct column origin_columns[ORIGIN_PARTS] = {
    {"rank", COLUMN_INTEGER, "The process's rank; 0 for a lone process"},
    {"host", COLUMN_TEXT, "The machine that it ran on"},
    {"attempt", COLUMN_INTEGER, "How often the launcher had restarted the job"},
    {"device", COLUMN_TEXT, "As PyTorch names it: cpu, cuda:N, xpu:N and so on"},
};

bool origin_part_applies(const struct table_spec *spec, enum origin_part part) {
    if (spec->flags & TABLE_NO_SCOPE || table_column(spec, origin_columns[part].name) >= 0) return false;
    return part != ORIGIN_DEVICE || spec->flags & TABLE_OF_DEVICES;
}

struct cell origin_cell(const struct origin *origin, enum origin_part part) {
    switch (part) {
    case ORIGIN_RANK: return (struct cell){origin->rank >= 0, .integer = origin->rank};
    case ORIGIN_HOST: return (struct cell){origin->host != NULL, .text = (char *)origin->host};
    case ORIGIN_ATTEMPT: return (struct cell){origin->attempt >= 0, .integer = origin->attempt};
    default: return (struct cell){origin->device >= 0, .text = (char *)device_name((unsigned)origin->device)};
    }
}

bool origin_part_differs(const struct origin *a, const struct origin *b, enum origin_part part) {
    struct cell first = origin_cell(a, part), second = origin_cell(b, part);
    return cell_compare(&first, &second, origin_columns[part].type) != 0;
}
