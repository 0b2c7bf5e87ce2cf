/* Every rank's devices, with no survey, to choose one from. */
#include "tui/views/view.h"

#include "analyze/replay/ending.h"
#include "analyze/report/phrases.h"

static const struct column columns[] = {
    {"rank", COLUMN_INTEGER, "The rank", COLUMN_PEOPLE_ONLY},
    {"attempt", COLUMN_INTEGER, "Its restart count", COLUMN_PEOPLE_ONLY | COLUMN_HIDE_EMPTY},
    {"peak_allocated", COLUMN_BYTES, "The device's highest allocated total"},
    {"peak_reserved", COLUMN_BYTES, "The most that the allocator held", COLUMN_HIDE_EMPTY},
    {"ended", COLUMN_TEXT, "How the process ended"},
    {"device", COLUMN_TEXT, "The device", COLUMN_PEOPLE_ONLY},
    {"out_of_memory", COLUMN_BOOLEAN, "An allocation failed, and the process did not go on", COLUMN_HIDE_EMPTY},
    {"host", COLUMN_TEXT, "Its host", COLUMN_PEOPLE_ONLY | COLUMN_HIDE_EMPTY | COLUMN_MINOR},
};

static const struct table_spec table = {"ranks", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

static bool has_tab(const struct scene *scene) { return scene->subject.process->run->processes.count > 1; }

static void add_row(struct pane *pane, const struct process *process, unsigned device, uint64_t key) {
    struct origin origin = process_origin(process, (int)device);
    struct row *row = table_add_row(document_table(&pane->document, &table), &origin);
    const struct chunk_totals *totals = process->trace->devices[device];
    row->key = key;
    row_integer(row, process->rank);
    row_integer(row, process->attempt);
    row_maybe(row, totals, totals ? (int64_t)totals->peak_allocated : 0);
    row_maybe(row, totals && totals->peak_reserved, totals ? (int64_t)totals->peak_reserved : 0);
    row_text(row, ending_of(process)->name);
    row_text(row, device_name(device));
    row_integer(row, ending_ran_out(ending_of(process)));
    row_text(row, process->host);
}

static void update(struct scene *scene, struct pane *pane) {
    const struct subject *subject = &scene->subject;
    const struct run *run = subject->process->run;
    if (!pane_renew(pane, scene, 0, 0)) return;
    uint64_t own = 0;
    ending_prepare(run->processes.items, run->processes.count);
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct process *process = run->processes.items[i];
        for (unsigned device = 0; device < DEVICE_COUNT; device++) {
            bool on_screen = process == subject->process && device == subject->device;
            if (on_screen) own = i * DEVICE_COUNT + device;
            if (on_screen || device == process_main_device(process) ||
                (device != DEVICE_CPU && process_uses(process, device)))
                add_row(pane, process, device, i * DEVICE_COUNT + device);
        }
    }
    pane->sheet.bar_name = "peak_allocated";
    sheet_show(&pane->sheet, document_find(&pane->document, table.name));
    if (!pane->sheet.has_selection) sheet_select(&pane->sheet, own);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    if (action != ACTION_OPEN) return false;
    uint64_t key = sheet_selected(&pane->sheet)->key;
    const struct process *process = scene->subject.process->run->processes.items[key / DEVICE_COUNT];
    if (!process_uses(process, key % DEVICE_COUNT)) {
        scene_say(scene, "Rank %d allocated nothing, and %s", process->rank, phrase_ending(process).text);
        return true;
    }
    subject_choose(&scene->subject, process, key % DEVICE_COUNT);
    scene->next_view = &timeline_view;
    return true;
}

const struct view ranks_view = {
    .name = "Ranks",
    .hints = {ACTION_OPEN, ACTION_NEXT_RANK, ACTION_SORT, ACTION_SEARCH, ACTION_SAVE},
    .has_tab = has_tab,
    .update = update,
    .draw = draw,
    .act = act,
};
