#include "analyze/commands/commands.h"

#include "analyze/commands/list.h"

#define REPORT(name) extern const struct report name##_report;
ALL_REPORTS
#undef REPORT

#define REPORT(name) &name##_report,
const struct report *const reports[] = {ALL_REPORTS NULL};

const struct report *report_find(const char *name) {
    const struct report *const *report = reports;
    while (*report && strcmp((*report)->name, name) != 0) report++;
    return *report;
}
