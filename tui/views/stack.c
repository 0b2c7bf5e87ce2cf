/* Where a block was allocated: the user's own frames first, with their source. */
#include "tui/views/view.h"

#include "analyze/replay/stacks.h"
#include "analyze/report/phrases.h"
#include "formats/base/limits.h"
#include "tui/model/snippet.h"

#include <inttypes.h>

enum { LINES_AROUND = 2, MOST_SNIPPETS = 64 };

static void add_source(struct pager *pager, const struct process *process, uint32_t frame, uint32_t around) {
    struct snippet snippet;
    if (!snippet_read(&snippet, process, frame, around)) return;
    for (size_t i = 0; i < snippet.lines.count; i++) {
        bool here = snippet.first + i == stack_frame_line(process, frame).line;
        char lead[32];
        snprintf(lead, sizeof lead, "  %s %5zu  ", here ? glyph("▸", ">") : " ", snippet.first + i);
        pager_add(pager, here ? STYLE_ACCENT : STYLE_FAINT, lead, here ? STYLE_PLAIN : STYLE_FAINT,
                  snippet.lines.items[i]);
    }
    if (snippet.newer)
        pager_add(pager, STYLE_PLAIN, "    ", STYLE_WARNING, "(this file has changed since the recording)");
    snippet_clear(&snippet);
}

/* The frames of `least` to `most` in kind, innermost first. Returns how many there are. */
static unsigned add_frames(struct pane *pane, const struct process *process, uint32_t stack, const char *title,
                           enum file_kind least, enum file_kind most) {
    unsigned count = 0, depth = 0;
    for (uint32_t frame = stack; frame && depth++ < LIMIT_STACK_DEPTH;
         frame = catalog_frame(process->catalog, frame)->caller) {
        enum file_kind kind = stack_frame_kind(process, frame);
        if (kind < least || kind > most) continue;
        if (!count++) {
            pager_gap(&pane->pager);
            pager_add(&pane->pager, STYLE_PLAIN, "", STYLE_ACCENT, title);
        }
        char *text = stack_frame_text(process, frame), *safe = display_safe(text);
        char *fitted = display_shorten(safe, (size_t)MAXIMUM(pane->width - 4, 8), SHORTEN_START, theme_has_unicode());
        pager_add(&pane->pager, STYLE_PLAIN, "  ",
                  kind < FILE_LIBRARY ? STYLE_FAINT
                  : least == most     ? STYLE_BOLD
                                      : STYLE_PLAIN,
                  fitted);
        free(text);
        free(safe);
        free(fitted);
        if (least == most && count <= MOST_SNIPPETS)
            add_source(&pane->pager, process, frame, count == 1 ? LINES_AROUND : 0);
    }
    return count;
}

static void add_summary(const struct scene *scene, struct pane *pane) {
    const struct process *process = scene->subject.process;
    const struct origin_story *story = &scene->story;
    struct buffer text = {0};
    if (story->blocks > 1)
        buffer_print(&text, "%s in %" PRIu64 " blocks. The largest is ",
                     request_size(&scene->request, story->bytes).text, story->blocks);
    buffer_print(&text, "%s of %s", request_size(&scene->request, story->share.bytes).text,
                 category_name(story->share.category));
    if (story->share.label) buffer_print(&text, " (%s)", catalog_string(process->catalog, story->share.label));
    if (story->share.node && story->share.node < process->tree.nodes.count)
        buffer_print(&text, ", owned by %s", node_name(process, story->share.node));
    struct instant birth = {.context = {.iteration = story->block.iteration,
                                        .phase = story->block.phase,
                                        .recomputing = story->block.marks & BLOCK_RECOMPUTED}};
    if (story->block.marks & BLOCK_PREEXISTING)
        buffer_print(&text, ", from before the recording began.");
    else
        buffer_print(&text, ", born in %s.", phrase_instant(process, &birth).text);
    pager_paragraph(&pane->pager, STYLE_BOLD, pane->width, buffer_text(&text));
    buffer_clear(&text);
}

static void update(struct scene *scene, struct pane *pane) {
    const struct process *process = scene->subject.process;
    const struct block *block = &scene->story.block;
    if (!pane_renew(pane, scene, HOLDS_TEXT, 0)) return;
    add_summary(scene, pane);
    if (!block->stack) pager_paragraph(&pane->pager, STYLE_FAINT, pane->width, "No stack was recorded for it.");
    add_frames(pane, process, block->stack, "Your code", FILE_USER, FILE_USER);
    add_frames(pane, process, block->stack, "Libraries other than PyTorch", FILE_LIBRARY, FILE_LIBRARY);
    add_frames(pane, process, block->stack, "The whole stack, innermost first", FILE_NATIVE, FILE_USER);
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    (void)pane;
    if (action != ACTION_OPEN) return false;
    travel_to(&scene->subject, scene->story.block.birth);
    scene->next_view = &timeline_view;
    scene_say(scene, "The cursor is where that block was born");
    return true;
}

const struct view stack_view = {
    .name = "Stack",
    .hints = {ACTION_UP, ACTION_SEARCH},
    .is_page = true,
    .update = update,
    .act = act,
};
