/* Other names for what phrases.h has. */
#pragma once

#include "analyze/report/host.h"
#include "analyze/report/phrases.h"

#define wording_base_name path_base_name
#define wording_percent phrase_percent
#define wording_place phrase_place
#define wording_categories phrase_categories
#define LINE_COLUMNS SOURCE_COLUMNS
