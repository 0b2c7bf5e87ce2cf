/* A run as one page that needs no script and no network, and takes under 2 MB whatever the run. */
#pragma once

#include "analyze/replay/groups.h"
#include "analyze/report/report.h"

/* `notes` are sentences about the run as a whole. */
void export_html(const struct request *request, const struct scopes *scopes, const struct document *notes,
                 FILE *stream);

/* For the page's own files: a bar of what `categories` hold, out of `whole`; and the modules at `moment`, as a tree
 * that folds, in about `most_bytes`. */
void html_bar(struct buffer *page, const uint64_t *categories, uint64_t whole);
void html_tree(struct buffer *page, const struct request *request, const struct scope *scope,
               const struct moment *moment, size_t most_bytes);
