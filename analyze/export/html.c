#include "analyze/export/html.h"

#include "analyze/document/escape.h"
#include "analyze/export/chart.h"
#include "analyze/findings/findings.h"
#include "analyze/replay/stacks.h"
#include "analyze/report/phrases.h"
#include "formats/event/facts.h"

#include <inttypes.h>

/* A section begins only below FULL_BYTES, and with its share of TREE_BYTES it cannot carry the page past 2 MB. */
enum {
    FULL_BYTES = 1000 * 1000,
    TREE_BYTES = 480 * 1000,
    LONGEST_SENTENCE = 800,
    LONGEST_NAME = 100,
    MOST_SECTIONS = 8,
    MOST_NOTES = 16,
    MOST_LISTED = 128,
    LINES_SHOWN = 12,
    FRAMES_SHOWN = 12,
};

static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
    "content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';style-src 'unsafe-inline'\">\n";

static const char style[] =
    "\nbody{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1000px;margin:2em "
    "auto;padding:0 1em}"
    "h1{font-size:15px;font-weight:400;color:var(--faint);margin:0}h2{font-size:21px;line-height:1.35;margin:.4em 0}"
    "h3{font-size:16px;margin:1.8em 0 .4em}h2,p{overflow-wrap:anywhere}p{margin:.4em "
    "0}svg{width:100%;height:auto;display:block}"
    "section+section{border-top:2px solid var(--rule);margin-top:3em;padding-top:1.5em}"
    ".note,small,.head{color:var(--faint)}.warning{border-left:3px solid var(--alarm);padding-left:.7em}li{margin:.6em "
    "0}"
    "code,pre{font:13px/1.5 ui-monospace,monospace}pre{margin:.3em 0 .6em 2em;color:var(--faint);overflow-x:auto}\n"
    ".tree{font-size:14px;overflow-x:auto}.row{display:flex;align-items:center;padding:2px 0;border-bottom:1px solid "
    "var(--rule)}"
    "summary{cursor:pointer}summary:hover{background:var(--rule)}summary::-webkit-details-marker{display:none}"
    ".row b{flex:1;min-width:9em;font-weight:400;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}"
    ".row b:before{content:'';display:inline-block;width:1.1em;color:var(--faint)}"
    "summary b:before{content:'\\25b8'!important}[open]>summary b:before{content:'\\25be'!important}"
    "details>details,details>.row:not(summary){margin-left:1.1em}"
    ".row u{flex:none;width:8em;text-align:right;text-decoration:none;font-variant-numeric:tabular-nums}"
    ".bar{flex:none;display:flex;width:14em;height:10px;margin-left:1em}.bar i{display:block}\n";

static void put(struct buffer *page, const char *before, const char *text, size_t most, const char *after) {
    buffer_print(page, "%s", before);
    escape_html(page, text, most);
    buffer_print(page, "%s", after);
}

/* A sentence quotes code between backticks. Escaping leaves them as they are, so they are found afterwards. */
static void put_prose(struct buffer *page, const char *before, const char *text, const char *after) {
    struct buffer escaped = {0};
    escape_html(&escaped, text, LONGEST_SENTENCE);
    buffer_print(page, "%s", before);
    const char *rest = buffer_text(&escaped);
    for (const char *open, *close; (open = strchr(rest, '`')) && (close = strchr(open + 1, '`')); rest = close + 1)
        buffer_print(page, "%.*s<code>%.*s</code>", (int)(open - rest), rest, (int)(close - open - 1), open + 1);
    buffer_print(page, "%s%s", rest, after);
    buffer_clear(&escaped);
}

static void put_sentences(struct buffer *page, const struct document *document, bool warnings) {
    static const char *const starts[] = {[SENTENCE_LEAD] = "<h2>",
                                         [SENTENCE_TEXT] = "<p>",
                                         [SENTENCE_CODE] = "<p>",
                                         [SENTENCE_NOTE] = "<p class=note>",
                                         [SENTENCE_WARNING] = "<p class=warning>Warning: "};
    size_t count = 0;
    array_each (item, &document->items) {
        if (item->table || (item->kind == SENTENCE_WARNING) != warnings || count++ >= MOST_NOTES) continue;
        put_prose(page, starts[item->kind], item->text, item->kind == SENTENCE_LEAD ? "</h2>\n" : "</p>\n");
    }
}

static void put_findings(struct buffer *page, const struct request *request, const struct scope *scope) {
    struct findings findings = {0};
    findings_gather(&findings, scope, request->render.unit, true);
    if (findings.count) buffer_print(page, "<h3>What to look at</h3>\n<ol>");
    for (size_t i = 0; i < MINIMUM(findings.count, FINDINGS_SHOWN); i++) {
        const struct finding *finding = &findings.items[i];
        put_prose(page, "<li><strong>", finding->title, "</strong>");
        if (finding->saving)
            buffer_print(page, " <small>%s %s%s</small>", finding->estimated ? "saves about" : "saves",
                         request_size(request, finding->saving).text,
                         finding->of_reserved ? " of reserved memory" : "");
        put_prose(page, "<p>", finding->evidence, "</p>");
        put_prose(page, "<p>", finding->change, "</p>\n");
    }
    if (findings.count) buffer_print(page, "</ol>\n");
    findings_clear(&findings);
}

static void put_chart(struct buffer *page, const struct request *request, const struct scope *scope,
                      struct range range) {
    buffer_print(page, "<svg viewBox='0 24 %d %d' role=img aria-label='Memory over time, by category'>\n", CHART_WIDTH,
                 CHART_HEIGHT - 40);
    chart_draw(page, request, scope, range, NULL);
    buffer_print(page, "</svg>\n");
}

static void put_charts(struct buffer *page, const struct request *request, const struct scope *scope) {
    buffer_print(page, "<h3>Timeline</h3>\n");
    put_chart(page, request, scope, scope->range);
    uint64_t peak = scope->levels->peak.position;
    array_each (iteration, &scope->survey->iterations) {
        if (scope->survey->iterations.count < 2 || !iteration->holds || peak < iteration->range.first ||
            peak > iteration->range.last)
            continue;
        buffer_print(page, "<h3>Iteration %u, which has the peak</h3>\n", scope->levels->peak.context.iteration);
        put_chart(page, request, scope, iteration->range);
        return;
    }
}

static void put_stack(struct buffer *page, const struct process *process, uint32_t stack) {
    buffer_print(page, "<pre>");
    for (size_t shown = 0; stack && shown < FRAMES_SHOWN; stack = stack_code_caller(process, stack)) {
        char *text = stack_frame_text(process, stack);
        put(page, shown++ ? "from " : "Its largest block: ", text, LONGEST_NAME, "\n");
        free(text);
    }
    buffer_print(page, "</pre>");
}

static void put_amount(struct buffer *page, const struct scope *scope, enum unit unit, uint64_t bytes,
                       const uint64_t *categories) {
    put(page, "<u>", size_number(bytes, unit).text, LONGEST_NAME, "</u>");
    html_bar(page, categories, scope->levels->peak_allocated);
}

static void put_lines(struct buffer *page, const struct request *request, const struct scope *scope,
                      const struct moment *moment) {
    struct groups groups = {0};
    enum unit unit = unit_resolve(request->render.unit, scope->levels->peak_allocated);
    groups_gather(&groups, scope->process, moment, scope->device, scope->root, GROUP_BY_LINE);
    buffer_print(
        page,
        "<h3>Top lines at the peak</h3>\n<div class=tree><div class='row head'><b>your line</b><u>at_peak (%s)</u>"
        "<span class=bar></span><u>blocks</u><u>mostly</u></div>\n",
        unit_name(unit));
    for (size_t i = 0; i < MINIMUM(groups.count, LINES_SHOWN); i++) {
        const struct group *group = &groups.items[i];
        uint32_t stack = group->holding->block.stack;
        put(page, stack ? "<details><summary class=row><b>" : "<div class=row><b>",
            phrase_group_line(scope->process, group).text, LONGEST_NAME, "</b>");
        put_amount(page, scope, unit, group->bytes, group->categories);
        buffer_print(page, "<u>%" PRIu64 "</u><u>%s</u>%s", group->blocks, category_name(group_main_category(group)),
                     stack ? "</summary>" : "</div>\n");
        if (!stack) continue;
        put_stack(page, scope->process, stack);
        buffer_print(page, "</details>\n");
    }
    buffer_print(page, "</div>\n");
    array_clear(&groups);
}

static void put_section(struct buffer *page, const struct request *request, const struct scope *scope,
                        const struct document *notes, size_t tree_bytes) {
    const struct device_survey *levels = scope->levels;
    struct replay *replay = replay_open_after(scope->process, levels->peak.position);
    const struct moment *moment = replay_moment(replay);
    struct document summary = {0};
    say_peak(request, scope->process, scope->device, moment, levels->has_reserved ? levels->peak_reserved : 0,
             &summary);
    say_ending(request, scope->process, &survey_of(scope->process)->end, &summary);
    buffer_print(page, "<section>\n");
    put_sentences(page, &summary, false);
    if (notes) put_sentences(page, notes, true);
    if (notes) put_sentences(page, notes, false);
    put_findings(page, request, scope);
    put_charts(page, request, scope);
    if (scope->process->tree.nodes.count > 1) {
        buffer_print(page, "<h3>Modules</h3>\n");
        html_tree(page, request, scope, moment, tree_bytes);
    }
    put_lines(page, request, scope, moment);
    buffer_print(page, "</section>\n");
    document_clear(&summary);
    replay_close(replay);
}

static void put_others(struct buffer *page, const struct request *request, const struct scope *scopes, size_t count) {
    buffer_print(page, "<section><h3>Not drawn here; choose one with --rank or --device</h3>\n<p class=note>");
    for (size_t i = 0; i < MINIMUM(count, MOST_LISTED); i++) {
        char *name = chart_scope_name(&scopes[i]);
        buffer_print(page, "%s peaked at %s. ", name, request_size(request, scopes[i].levels->peak_allocated).text);
        free(name);
    }
    buffer_print(page, "</p></section>\n");
}

static void put_heading(struct buffer *page, const struct request *request, const struct scope *scope) {
    const char *name = basename(request->paths[0]);
    const char *device = process_device_fact(scope->process, scope->device, FACT_DEVICE_NAME);
    const char *torch = catalog_fact(scope->process->catalog, FACT_TORCH_VERSION);
    put(page, "<title>Memory of ", name, LONGEST_NAME, "</title>\n<style>");
    chart_style(page);
    buffer_print(page, "%s</style>\n", style);
    put(page, "<h1>Memory of ", name, LONGEST_NAME, "");
    if (device) put(page, " &middot; ", device, LONGEST_NAME, "");
    if (torch) put(page, " &middot; PyTorch ", torch, LONGEST_NAME, "");
    buffer_print(page, "</h1>\n");
}

void export_html(const struct request *request, const struct scopes *scopes, const struct document *notes,
                 FILE *stream) {
    struct buffer page = {0};
    size_t most = MINIMUM(scopes->count, MOST_SECTIONS), drawn = 0;
    buffer_print(&page, "%s", head);
    put_heading(&page, request, scopes->items);
    for (; drawn < most && page.size < FULL_BYTES; drawn++)
        put_section(&page, request, &scopes->items[drawn], drawn ? NULL : notes,
                    drawn ? TREE_BYTES / most : TREE_BYTES);
    if (drawn < scopes->count) put_others(&page, request, scopes->items + drawn, scopes->count - drawn);
    fwrite(page.bytes, 1, page.size, stream);
    buffer_clear(&page);
}
