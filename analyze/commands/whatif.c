#include "analyze/commands/whatif.h"

#include "analyze/commands/whatif_input.h"
#include "analyze/commands/whatif_text.h"
#include "analyze/predict/pipeline/pipeline.h"
#include "analyze/report/phrases.h"
#include "formats/base/file.h"

#include <math.h>

static const struct column columns[] = {
    {"recorded_peak", COLUMN_BYTES, "The highest allocated total in the trace"},
    {"predicted_peak", COLUMN_BYTES, "The same, after the change"},
    {"predicted_reserved", COLUMN_BYTES, "The most that the allocator would hold from the device", COLUMN_HIDE_EMPTY},
    {"extra_time_percent", COLUMN_PERCENT, "Time for each sample, over the recorded: a rough figure"},
    {"host_growth", COLUMN_BYTES, "The most that offloading keeps in host memory", COLUMN_HIDE_EMPTY},
    {"budget", COLUMN_BYTES, "--budget, or the recorded device's size", COLUMN_DATA_ONLY},
    {"fits", COLUMN_BOOLEAN, "Whether the run would finish within the budget; null if the trace cannot tell",
     COLUMN_HIDE_EMPTY},
    {"peak_phase", COLUMN_TEXT, "What would be running at the predicted peak", COLUMN_MINOR},
    {"layers", COLUMN_TEXT, "The layers that recompute or offload, apart by commas", COLUMN_DATA_ONLY},
    {"estimated", COLUMN_BOOLEAN, "The batch size is changed from one trace alone", COLUMN_DATA_ONLY},
};

static const struct table_spec table = {"whatif", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_ACROSS};

struct answer {
    const struct request *request;
    const struct settings *settings;
    struct document *document;
    struct run *other;
    struct trace_writer *writer; /* or NULL */
    struct document rest;        /* the notes, which come last */

    /* Of the rank that needs the most. */
    struct played worst;
    struct origin origin;
    uint64_t recorded, budget;
    char *words;
    size_t ranks;
    uint64_t room;          /* what the budget leaves to the allocator */
    struct phrase obstacle; /* what alone keeps it from fitting; or empty */
    struct phrase doubt;    /* why the trace cannot tell whether it fits; or empty */
    bool fails;             /* on some rank, beyond doubt */
    bool fails_again;       /* the model fits where the recorded run did not */
    bool safe, inferred_saves, left_out_tuning;
};

static uint64_t recorded_peak(const struct process *process, unsigned device) {
    const struct device_survey *levels = survey_of(process)->devices[device];
    return levels ? levels->peak_allocated : 0;
}

static void row_layers(struct row *row, const struct prediction *prediction) {
    struct buffer names = {0};
    array_each (node, &prediction->chosen) buffer_print(&names, "%s%s", names.size ? "," : "", (*node)->name);
    row_text(row, names.size ? buffer_text(&names) : NULL);
    buffer_clear(&names);
}

static bool is_rewritten(const struct answer *answer, const struct forecast *forecast) {
    return forecast->script.actions.count && (settings_rewrite(answer->settings) || forecast->script.repeated);
}

/* With no change to the events, the whole recording is played, however long it is. */
static struct played measure(const struct answer *answer, const struct forecast *forecast, unsigned device,
                             uint64_t capacity) {
    const struct recorded_process *source = forecast->source;
    struct allocator_settings allocator = forecast->allocator;
    allocator.capacity = capacity;
    if (is_rewritten(answer, forecast))
        return device == source->device && capacity == forecast->allocator.capacity
                   ? forecast->outcome
                   : play_measure(&forecast->script, device, &allocator);
    const struct survey *survey = survey_of(source->process);
    const struct device_survey *levels =
        device == source->device ? tuning_levels(&source->tuning, survey, device) : survey->devices[device];
    struct played outcome = {levels->peak_allocated, .fits = levels->peak_allocated <= capacity};
    if (device_has_caching_allocator(device))
        outcome = play_recorded(source->process, device, &source->tuning, &allocator);
    outcome.peak_phase = levels->peak.context.phase;
    return outcome;
}

static bool fits_in(const struct answer *answer, const struct forecast *forecast, uint64_t capacity) {
    return measure(answer, forecast, forecast->source->device, capacity).fits;
}

/* Empty if the outcome stands. */
static struct phrase find_doubt(const struct answer *answer, const struct forecast *forecast,
                                const struct played *outcome) {
    const struct recorded_process *source = forecast->source;
    uint64_t room = forecast->allocator.capacity;
    if (!outcome->fits)
        return source->pooled && room && fits_in(answer, forecast, room + source->pooled)
                   ? phrase_make("that turns on the private pools")
                   : (struct phrase){""};
    if (source->died_needing) return prediction_death(answer->request, source);
    const struct survey *survey = survey_of(source->process);
    uint64_t state = survey->devices[source->device]->category_peaks[CATEGORY_OPTIMIZER];
    bool lacks_second = survey->completed_iterations == 1 && !forecast->script.repeated && !answer->settings->shards &&
                        !settings_pipeline(answer->settings);
    if (lacks_second && state && !fits_in(answer, forecast, room - MINIMUM(room, state)))
        return phrase_make("the first step does, but the second starts with the optimizer's state in place. Record "
                           "two steps, or ask `memreport plan`");
    return (struct phrase){""};
}

/* Empty if it would not fit on the whole device either. */
static struct phrase find_obstacle(const struct answer *answer, const struct forecast *forecast) {
    const struct recorded_process *source = forecast->source;
    struct settings alone = *answer->settings;
    alone.budget = source_budget(source, &alone);
    if (!source_is_crowded(source, answer->settings) || source->died_needing ||
        !fits_in(answer, forecast, source_allocator(source, &alone).capacity))
        return (struct phrase){""};
    return prediction_crowding(answer->request, source);
}

static void add_row(struct answer *answer, const struct prediction *prediction, const struct forecast *forecast,
                    unsigned device, const struct played *outcome) {
    const struct recorded_process *source = forecast->source;
    const struct settings *settings = answer->settings;
    struct origin origin = process_origin(source->process, (int)device);
    origin.rank = forecast->rank;
    uint64_t budget = device == source->device ? source_budget(source, settings) : 0;
    bool fails_again = budget && outcome->fits && !settings_rewrite(settings) &&
                       source_fails_in(source, settings, forecast->allocator.capacity);
    struct phrase doubt = budget && !fails_again ? find_doubt(answer, forecast, outcome) : (struct phrase){""};
    answer->fails_again |= fails_again;
    struct row *row = table_add_row(document_table(answer->document, &table), &origin);
    row_maybe(row, !forecast->is_new, (int64_t)recorded_peak(source->process, device));
    row_integer(row, (int64_t)outcome->peak_allocated);
    row_maybe(row, device_has_caching_allocator(device) && (!source->pooled || outcome->peak_reserved),
              (int64_t)outcome->peak_reserved);
    row_number(row, prediction->extra_time);
    row_maybe(row, settings->offload, (int64_t)outcome->offloaded);
    row_maybe(row, budget, (int64_t)budget);
    row_maybe(row, budget && !*doubt.text, outcome->fits && !fails_again);
    row_text(row, phase_name(outcome->peak_phase));
    row_layers(row, prediction);
    row_integer(row, source_is_estimated(source, settings));
    row->data_only =
        !device_is_accelerator(device) && device_is_accelerator(source->device) && answer->request->device == ANY;

    answer->fails |= budget && !*doubt.text && !outcome->fits;
    if (!*answer->doubt.text) answer->doubt = doubt;

    if (answer->request->device == ANY && device != source->device) return;
    answer->safe &= prediction->fits;
    answer->inferred_saves |= prediction->inferred_saves;
    answer->recorded = MAXIMUM(answer->recorded, device == source->device && source->tuning.blocks.count
                                                     ? source->tuning.levels.peak_allocated
                                                     : recorded_peak(source->process, device));
    answer->left_out_tuning |= source->tuning.make_peak;
    if (answer->ranks++ &&
        (outcome->fits != answer->worst.fits ? outcome->fits : outcome->peak_allocated <= answer->worst.peak_allocated))
        return;
    answer->worst = *outcome;
    answer->origin = origin;
    answer->budget = budget;
    answer->room = forecast->allocator.capacity;
    answer->obstacle = budget && !outcome->fits ? find_obstacle(answer, forecast) : (struct phrase){""};
    free(answer->words);
    answer->words = prediction_words(prediction, settings);
}

/* The model's reserved figure leaves them out, but with no change the recorded one stands wherever it fits. */
static void allow_for_pools(const struct answer *answer, const struct forecast *forecast, struct played *outcome) {
    const struct recorded_process *source = forecast->source;
    uint64_t recorded = survey_of(source->process)->devices[source->device]->peak_reserved;
    bool stands = !is_rewritten(answer, forecast) && !answer->settings->allocator &&
                  recorded - MINIMUM(recorded, source->pooled) <= forecast->allocator.capacity &&
                  forecast->allocator.capacity;
    outcome->peak_reserved = stands ? recorded : 0;
    outcome->fits |= stands;
}

static void add_rows(struct answer *answer, const struct prediction *prediction) {
    const struct request *request = answer->request;
    array_each (forecast, &prediction->forecasts) {
        if (request->rank != ANY && request->rank != forecast->rank) continue;
        for (unsigned turn = 1; turn <= DEVICE_COUNT; turn++) {
            unsigned device = turn % DEVICE_COUNT;
            if (!process_uses(forecast->source->process, device) ||
                (request->device != ANY && request->device != (int)device))
                continue;
            struct played outcome =
                measure(answer, forecast, device,
                        device == forecast->source->device ? forecast->allocator.capacity : UINT64_MAX);
            if (device == forecast->source->device && forecast->source->pooled)
                allow_for_pools(answer, forecast, &outcome);
            add_row(answer, prediction, forecast, device, &outcome);
        }
    }
}

/* The allocator's model needs only allocations, so it also answers for compiled runs and PyTorch's own dumps. */
static bool predict_allocator_only(struct answer *answer, const struct process *process) {
    struct recorded_process source = source_describe(process);
    struct forecast forecast = {&source, .allocator = source_allocator(&source, answer->settings),
                                .rank = process->rank};
    add_rows(answer, &(struct prediction){{&forecast, 1}, .fits = true});
    prediction_notes(answer->request, &(struct recorded_run){{&source, 1}}, answer->settings, &answer->rest);
    source_clear(&source);
    return true;
}

static bool predict(struct answer *answer, const struct process_list *processes, struct error *error) {
    const struct process *first = processes->items[0];
    if (!settings_rewrite(answer->settings) && !answer->writer && !script_run_died(first))
        return predict_allocator_only(answer, first);
    struct recorded_run recording;
    struct prediction prediction = {0};
    bool made = whatif_input_read(&recording, processes, answer->other, answer->settings, false, error) &&
                prediction_make(&prediction, &recording, answer->settings, error);
    if (made) {
        add_rows(answer, &prediction);
        prediction_notes(answer->request, &recording, answer->settings, &answer->rest);
        if (answer->writer) prediction_save(&prediction, answer->settings, answer->writer);
    }
    prediction_clear(&prediction);
    recorded_run_clear(&recording);
    return made;
}

/* A rank at a time, so that memory does not follow the size of the cluster. Only a pipeline's are needed together. */
static bool predict_all(struct answer *answer, struct error *error) {
    const struct settings *settings = answer->settings;
    struct process_list list;
    bool made = whatif_input_processes(answer->request, settings_pipeline(settings), &list, error);
    if (made && settings_pipeline(settings)) {
        if (!pipeline_recorded_shape(list.items[0]).stages) list.count = 1;
        made = predict(answer, &list, error);
    }
    for (size_t i = 0; made && !settings_pipeline(settings) && i < list.count; i++)
        if (!i || !settings->shards || (uint64_t)list.items[i]->rank < settings->shards ||
            pipeline_recorded_shape(list.items[i]).stages)
            made = predict(answer, &(struct process_list){&list.items[i], 1}, error);
    array_clear(&list);
    return made && (answer->ranks || error_set(error, "the predicted run has no such rank or device"));
}

static void say_lead(const struct answer *answer, struct document *document) {
    const struct request *request = answer->request;
    const struct played *worst = &answer->worst;
    struct buffer text = {0};
    buffer_print(&text, "With %s, %s", answer->words, device_name((unsigned)answer->origin.device));
    if (answer->ranks > 1) buffer_print(&text, " of rank %d", answer->origin.rank);
    buffer_print(&text, " would peak at %s", request_size(request, worst->peak_allocated).text);
    double change = answer->recorded ? 100 * ((double)worst->peak_allocated / (double)answer->recorded - 1) : 0;
    if (fabs(change) >= 0.5)
        buffer_print(&text, ", %.0f%% %s the recorded %s%s", fabs(change), change < 0 ? "below" : "above",
                     request_size(request, answer->recorded).text,
                     answer->left_out_tuning ? " (less one-off blocks)" : "");
    if (worst->peak_reserved)
        buffer_print(&text, ", with %s reserved", request_size(request, worst->peak_reserved).text);
    if (answer->fails_again && !answer->fails)
        buffer_print(&text, ", up to where it ran out of memory. It does not fit in %s: `memreport oom` says why",
                     request_size(request, answer->budget).text);
    else if (*answer->doubt.text && !answer->fails)
        buffer_print(&text, ". The trace cannot tell whether the run fits in %s: %s",
                     request_size(request, answer->budget).text, answer->doubt.text);
    else if (*answer->obstacle.text)
        buffer_print(&text, ". That does not fit in the device's %s, only because %s",
                     request_size(request, answer->budget).text, answer->obstacle.text);
    else if (answer->budget)
        buffer_print(&text, ". That %s %s%s%s", worst->fits ? "fits in" : "does not fit in",
                     answer->settings->budget ? "" : "the device's ", request_size(request, answer->budget).text,
                     worst->fits && !answer->safe ? ", but too narrowly to be sure" : "");
    document_say(document, NULL, SENTENCE_LEAD, "%s.", buffer_text(&text));
    buffer_clear(&text);
}

static void say_more(const struct answer *answer, struct document *document) {
    const struct settings *settings = answer->settings;
    if (answer->fails) {
        struct size_text room = request_size(answer->request, answer->room);
        if (answer->worst.peak_allocated <= answer->room && !*answer->obstacle.text)
            document_say(document, NULL, SENTENCE_TEXT,
                         "The tensors alone would fit, but not with the gaps that the allocator leaves.");
        else if (answer->room < answer->budget)
            document_say(document, NULL, SENTENCE_TEXT, "Only %s of it is left to PyTorch's allocator.", room.text);
        document_say(document, NULL, SENTENCE_TEXT,
                     "The figures are those on a device of no limit. `memreport plan` looks for a change that fits.");
    }
    if (settings->shards && answer->worst.peak_phase == PHASE_SETUP)
        document_say(document, NULL, SENTENCE_TEXT,
                     "The peak is the whole model, before it is sharded. Build it on the meta device to avoid that.");
    if (answer->inferred_saves)
        document_say(document, NULL, SENTENCE_NOTE,
                     "The trace does not show what the layers saved in every iteration that counts, so some of that is "
                     "inferred.%s",
                     settings->offload && settings_only_offload(settings)
                         ? " Where attention saves a broadcast mask or bias, this can be a tenth too low."
                         : "");
    if (settings->strategy || settings->shards || settings_pipeline(settings))
        document_say(document, NULL, SENTENCE_NOTE, "Extra time is a rough figure%s.",
                     !device_has_caching_allocator(answer->origin.device)
                         ? ""
                         : ": times recorded on CUDA are those of launching kernels");
}

static bool predict_to_file(struct answer *answer, int descriptor, struct error *error) {
    answer->writer = trace_writer_create(descriptor, NULL);
    bool made = predict_all(answer, error);
    return trace_writer_close(answer->writer, made ? error : NULL) && made;
}

static bool predict_to_output(struct answer *answer, struct error *error) {
    if (!answer->request->output) return predict_all(answer, error);
    struct output output;
    if (!output_open(&output, answer->request->output, error)) return false;
    if (predict_to_file(answer, fileno(output.stream), error)) return output_commit(&output, error);
    output_discard(&output);
    return false;
}

static bool check_request(const struct request *request, const struct settings *settings, struct error *error) {
    if (request->first_iteration != ANY)
        return error_set(error, "a prediction covers the whole run, so --iteration does not apply");
    if (settings->other && !settings->batch) return error_set(error, "--with needs --batch, the size to predict");
    if (settings->layers && !settings->strategy && !settings->shards && !settings_pipeline(settings))
        return error_set(error,
                         "--layers only chooses the layers; say what to do with them, as with --checkpoint uniform");
    return true;
}

bool whatif_build(const struct request *request, int descriptor, struct document *document, struct error *error) {
    struct settings settings;
    struct yaml_tree file = {0};
    struct answer answer = {request, &settings, document, .safe = true};
    bool made = settings_read(&settings, &file, request->arguments, error) &&
                check_request(request, &settings, error) && whatif_input_open_other(&answer.other, request, error) &&
                (descriptor < 0 ? predict_to_output(&answer, error) : predict_to_file(&answer, descriptor, error));
    if (made) {
        say_lead(&answer, document);
        struct document_item lead = document->items.items[--document->items.count];
        *array_insert(&document->items, 0) = lead;
        say_more(&answer, document);
    }
    document_take(document, &answer.rest);
    run_close(answer.other);
    yaml_tree_clear(&file);
    free(answer.words);
    return made;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    return whatif_build(request, -1, document, error);
}

static const struct option_spec options[] = {ALL_KEYS(KEY_OPTION)};

const struct report whatif_report = {
    .name = "whatif",
    .about = "Predict the peak under checkpointing, another batch size, sharding or a pipeline",
    .description = "Rewrites the recorded run as the change would, and plays it through a model of PyTorch's caching "
                   "allocator. The changes combine. -o writes the predicted run as a trace, which every report and "
                   "memview open.\n\n"
                   "    memreport whatif trace.zst --checkpoint uniform --batch 32 --budget 40GiB",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&table},
    .build = build,
    .writes_output = true,
    .output_optional = true,
};
