#include "analyze/report/report.h"

static bool build_scopes(const struct report *report, const struct request *request, struct document *document,
                         struct error *error) {
    struct scopes scopes;
    struct document folded = {0}; /* its sentences belong after the answer */
    bool built = request_scopes(request, &folded, &scopes, error);
    for (size_t i = 0; built && i < scopes.count; i++)
        built = report->build_scope(request, &scopes.items[i], document, error);
    document_take(document, &folded);
    scopes_clear(&scopes);
    return built;
}

static void add_warnings(const struct report *report, const struct request *request, struct document *document) {
    struct process_list list;
    if (!request->run || !request_processes(request, &list, NULL)) return;
    array_each (process, &list) report_warn(*process, !report->quick && (*process)->survey, document);
    /* memcap asks for the quick ones, and on a cluster it only ever has its own host's trace. */
    if (!report->quick && request->rank == ANY) report_warn_missing(request->run, document);
    array_clear(&list);
}

bool report_run(const struct report *report, const struct request *request, struct document *document,
                struct error *error) {
    /* Data formats keep the report's own order of tables, whichever was filled first. */
    for (size_t i = 0; i < REPORT_MOST_TABLES && report->tables[i] && !format_is_for_people(request->render.format);
         i++)
        document_table(document, report->tables[i]);
    if (report->build_scope && request->run && !build_scopes(report, request, document, error)) return false;
    if (report->build && !report->build(request, document, error)) return false;
    add_warnings(report, request, document);
    return true;
}
