#include "tui/model/answer.h"
#include "analyze/commands/commands.h"

void answer_fill(struct answer *answer, const char *report, const struct order *order) {
    struct error error;
    if (!report_run(report_find(report), &order->request, &answer->document, &error))
        document_say(&answer->document, NULL, SENTENCE_TEXT, "%s", error.message);
    answer->host = order->process->host ? memory_string(order->process->host) : NULL;
    array_each (item, &answer->document.items) {
        item->origin.host = answer->host;
        for (size_t i = 0; item->table && i < item->table->rows.count; i++)
            item->table->rows.items[i]->origin.host = answer->host;
    }
}

void answer_clear(struct answer *answer) {
    document_clear(&answer->document);
    free(answer->host);
}
