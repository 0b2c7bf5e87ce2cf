/* One of memreport's reports, run on a task's thread. */
#pragma once

#include "tui/model/task.h"

/* It points into no run. */
struct answer {
    struct document document; /* for a report that failed, a sentence that says why */
    char *host;
};

void answer_fill(struct answer *answer, const char *report, const struct order *order);
void answer_clear(struct answer *answer);
