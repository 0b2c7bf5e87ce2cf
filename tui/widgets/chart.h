/* The timeline: memory stacked by category, with its axis, the phases, and each rank's microbatches. */
#pragma once

#include "tui/model/lanes.h"
#include "tui/model/prediction.h"
#include "tui/model/subject.h"
#include "tui/widgets/plot.h"

struct chart {
    struct subject *subject;
    enum unit unit;
    bool from_lowest;                         /* the scale starts at the lowest point in sight */
    bool brief;                               /* no row of phases */
    const struct predicted_curve *prediction; /* or NULL */
    const struct lanes *lanes;                /* or NULL */
};

/* Sets the number of the window's columns, and returns where they are. */
struct area chart_show(const struct chart *chart, struct area area);

/* The cursor's bytes by category, and their change since the mark. */
int legend_width(const struct chart *chart);
void legend_draw(const struct chart *chart, struct area area);

/* The rows under the plot. `slots` has one for each of the window's columns, which `area` spans. */
void axis_draw(const struct chart *chart, const struct slot *slots, struct area area);
void axis_draw_phases(const struct chart *chart, const struct slot *slots, struct area area);
/* `area` begins `margin` cells before the first column. */
void axis_draw_lanes(const struct chart *chart, const struct curve *curve, struct area area, int margin);
/* The column of the cursor or the mark; -1 for a probe that is NULL or out of sight. */
int axis_column(const struct subject *subject, const struct probe *probe);
