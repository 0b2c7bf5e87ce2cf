/* A timeline drawn in SVG, stacked by category. It needs chart_style(), and takes under 150 KB. */
#pragma once

#include "analyze/measure/timeline.h"
#include "analyze/report/report.h"

enum { CHART_WIDTH = 1000, CHART_HEIGHT = 360 };

/* Appends the rules for a chart, and for the class "cN" of category N, in a light theme and a dark one. */
void chart_style(struct buffer *buffer);
/* Appends the elements that go inside an <svg> of that size. `title` may be NULL. */
void chart_draw(struct buffer *svg, const struct request *request, const struct scope *scope, struct range range,
                const char *title);
/* "cuda:0", or "rank 3, cuda:1" in a run of several processes. The caller frees it. */
char *chart_scope_name(const struct scope *scope);

/* A file of one chart for each scope, of the first few. */
void export_svg(const struct request *request, const struct scopes *scopes, FILE *stream);
