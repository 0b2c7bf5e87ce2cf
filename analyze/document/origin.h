/* A row's origin as the columns `rank`, `host`, `attempt` and `device`. */
#pragma once

#include "analyze/document/document.h"

enum origin_part { ORIGIN_RANK, ORIGIN_HOST, ORIGIN_ATTEMPT, ORIGIN_DEVICE, ORIGIN_PARTS };

extern const struct column origin_columns[ORIGIN_PARTS];

/* Whether tables of this kind get the column. They do not where one of their own has its name. */
bool origin_part_applies(const struct table_spec *spec, enum origin_part part);
/* A text is borrowed. */
struct cell origin_cell(const struct origin *origin, enum origin_part part);
bool origin_part_differs(const struct origin *a, const struct origin *b, enum origin_part part);
