/* usage: generate FILE EVENTS [FIRST_RANK RANKS WORLD_SIZE]
 * Writes a made-up training run with at least that many events for each rank. */
#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "tests/unit/support/training.h"

#include <fcntl.h>
#include <stdio.h>

enum { LAYERS = 200, UNIT = 1 << 20 };

static void tell_rank(struct story *story, int64_t events, int64_t rank, int64_t world_size) {
    struct training training;
    catalog_set_fact_integer(story->catalog, FACT_RANK, rank);
    catalog_set_fact_integer(story->catalog, FACT_WORLD_SIZE, world_size);
    catalog_set_fact(story->catalog, FACT_HOST, story->path);
    catalog_set_fact(story->catalog, FACT_ENDED, "exit 0");
    training_begin(&training, story, LAYERS, UNIT);
    /* Batches vary, and the largest comes late, so that no report can stop early. */
    for (uint64_t i = 0, done; (done = trace_stream_tracker(story->stream)->position) < (uint64_t)events; i++)
        training_iteration(&training, 4 + i * 7 % 5 + done * 4 / (uint64_t)events);
    trace_stream_finish(story->stream);
}

int main(int count, char **words) {
    int64_t numbers[] = {0, 0, 1, 1};
    bool sound = count == 3 || count == 6;
    for (int i = 2; sound && i < count; i++) sound = text_to_integer(words[i], &numbers[i - 2]) && numbers[i - 2] >= 0;
    int descriptor = sound ? open(words[1], O_WRONLY | O_CREAT | O_TRUNC, 0666) : -1;
    if (descriptor < 0) {
        fputs("usage: generate FILE EVENTS [FIRST_RANK RANKS WORLD_SIZE]\n", stderr);
        return 2;
    }
    struct story story = {.descriptor = descriptor, .device = DEVICE_FIRST_CUDA};
    story.writer = trace_writer_create(descriptor, &(struct trace_writer_options){.level = 1});
    snprintf(story.path, sizeof story.path, "host%d", (int)(numbers[1] / MAXIMUM(numbers[2], 1)));
    for (int64_t i = 0; i < numbers[2]; i++) {
        story.time = 0;
        story.next_address = UNIT;
        story_next_process(&story);
        tell_rank(&story, numbers[0], numbers[1] + i, numbers[3]);
    }
    story_end(&story);
    return 0;
}
