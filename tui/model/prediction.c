#include "tui/model/prediction.h"

#include "analyze/commands/whatif.h"
#include "formats/event/facts.h"

static const struct process *counterpart(const struct run *run, const struct process *recorded) {
    const struct process *found = run->processes.count ? run->processes.items[0] : NULL;
    array_each (process, &run->processes) {
        if ((*process)->rank == recorded->rank) found = *process;
    }
    return found;
}

/* Only the iterations that both runs have are replayed, so that a few among thousands still line up exactly. */
static void align(struct curve *curve, const struct order *order) {
    uint32_t first = UINT32_MAX, last = 0;
    array_each (sample, &curve->samples) {
        if (sample->iteration) first = MINIMUM(first, sample->iteration);
        last = MAXIMUM(last, sample->iteration);
    }
    struct range range;
    if (!survey_iteration_range(order->process, first == 1 || first > last ? 0 : first, last, &range, NULL)) {
        curve->samples.count = 0;
        return;
    }
    struct curve *model = curve_create(order->process, order->device, range, CURVE_MOST_SAMPLES / 2);
    curve_align(curve, model);
    curve_destroy(model);
}

static void study(struct predicted_curve *prediction, const struct run *run, const struct order *order) {
    const struct process *process = counterpart(run, order->process);
    unsigned device = !process || process_uses(process, order->device) ? order->device : process_main_device(process);
    if (!process || !process_uses(process, device) ||
        device_is_accelerator(device) != device_is_accelerator(order->device)) {
        error_set(&prediction->error, "%s has nothing on %s", order->text, device_name(order->device));
        return;
    }
    const struct device_survey *levels = survey_of(process)->devices[device];
    memcpy(prediction->peak_categories, levels->peak_categories, sizeof levels->peak_categories);
    prediction->peak_allocated = levels->peak_allocated;
    prediction->peak_reserved = levels->has_reserved ? levels->peak_reserved : 0;
    prediction->predicted = catalog_fact(process->catalog, FACT_PREDICTED);
    report_warn(process, true, &prediction->notes);
    prediction->curve = curve_overview(process, device, order->request.progress);
    align(prediction->curve, order);
}

static void *make(const struct order *order) {
    struct predicted_curve *prediction = memory_zeroed(1, sizeof *prediction);
    const char *text = order->text;
    struct run *run = *text == '-'
                          ? whatif_predict_run(order->request.run, text, &prediction->notes, &prediction->error)
                          : run_open(&text, 1, order->request.progress, &prediction->error);
    if (run) study(prediction, run, order);
    run_close(run);
    return prediction;
}

static void destroy(void *result) {
    struct predicted_curve *prediction = result;
    curve_destroy(prediction->curve);
    document_clear(&prediction->notes);
    free(prediction);
}

const struct task_kind prediction_kind = {make, destroy};
