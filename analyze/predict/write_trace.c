/* Writes a prediction as a trace. */
#include "analyze/predict/prediction.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

static void record_stages(struct trace_stream *stream, const struct pipeline_shape *shape, uint32_t rank) {
    for (uint32_t stage = rank; stage < shape->stages; stage += shape->ranks) {
        struct record_field fields[] = {
            {"stage", RECORD_INTEGER, .integer = stage},
            {"stages", RECORD_INTEGER, .integer = shape->stages},
            {"ranks", RECORD_INTEGER, .integer = shape->ranks},
            {"microbatches", RECORD_INTEGER, .integer = shape->microbatches},
            {"schedule", RECORD_TEXT, .text = schedule_name(shape->kind)},
        };
        trace_stream_record(stream,
                            &(struct record){"pipeline.stage", .fields = fields, .field_count = COUNT_OF(fields)});
    }
}

static bool copy_record(const struct record *record, void *stream) {
    struct record copy = *record;
    copy.position = copy.time = 0;
    trace_stream_record(stream, &copy);
    return true;
}

static void state_facts(struct catalog *catalog, const struct prediction *prediction, const struct forecast *forecast,
                        const struct settings *settings) {
    char *words = prediction_words(prediction, settings);
    catalog_set_fact(catalog, FACT_PREDICTED, words);
    free(words);
    const char *of_the_recording[] = {FACT_ENDED, FACT_ENDED_TIME, FACT_EXCEPTION};
    for (size_t i = 0; i < COUNT_OF(of_the_recording); i++) catalog_set_fact(catalog, of_the_recording[i], "");
    catalog_set_fact_integer(catalog, FACT_RANK, forecast->rank);
    if (prediction->pipeline.stages || (settings->shards && !forecast->source->shards))
        catalog_set_fact_integer(catalog, FACT_WORLD_SIZE,
                                 (int64_t)(MAXIMUM(prediction->pipeline.ranks, 1) * MAXIMUM(settings->shards, 1)));
    if (settings->shards && !forecast->source->shards) catalog_set_fact(catalog, "fsdp.style", "fully_shard");
    const struct in_force *in_force = &forecast->source->in_force;
    char *both = text_format("%s%s%s", in_force->text, *in_force->text && settings->allocator ? "," : "",
                             settings->allocator ? settings->allocator : "");
    catalog_set_fact(catalog, FACT_ALLOCATOR_SETTINGS, both);
    free(both);
    if (settings->budget && device_is_accelerator(forecast->source->device)) {
        char *key = text_format("%s" FACT_DEVICE_CAPACITY, device_name(forecast->source->device));
        catalog_set_fact_integer(catalog, key, (int64_t)settings->budget);
        free(key);
    }
}

void prediction_save(const struct prediction *prediction, const struct settings *settings,
                     struct trace_writer *writer) {
    array_each (forecast, &prediction->forecasts) {
        struct trace_stream *stream = trace_writer_add_process(writer);
        catalog_copy(trace_stream_catalog(stream), forecast->script.catalog);
        state_facts(trace_stream_catalog(stream), prediction, forecast, settings);
        const struct trace_process *recorded = forecast->source->process->trace;
        if (prediction->pipeline.stages)
            record_stages(stream, &prediction->pipeline, (uint32_t)forecast->rank);
        else
            trace_process_records(recorded, "pipeline.stage", copy_record, stream);
        if (!settings->shards) trace_process_records(recorded, "fsdp.unit", copy_record, stream);

        struct allocator_settings allocators[DEVICE_COUNT];
        for (unsigned device = 0; device < DEVICE_COUNT; device++) {
            allocators[device] = forecast->allocator;
            if (device != forecast->source->device || !forecast->outcome.fits) allocators[device].capacity = UINT64_MAX;
        }
        play_write(&forecast->script, allocators, stream);
        trace_stream_finish(stream);
    }
}
