#include "tests/unit/support/training.h"

#include <stdio.h>

void training_begin(struct training *training, struct story *story, size_t layer_count, uint64_t unit) {
    *training = (struct training){story, layer_count, unit, story_module(story, 0, "", "Net")};
    uint32_t list = story_module(story, training->root, "layers", "ModuleList");
    story_at(story, "train.py", 1);
    for (size_t i = 0; i < layer_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        training->layers[i] = story_module(story, list, name, "Layer");
        story_role(story, story_allocate(story, unit), unit, CATEGORY_PARAMETER, training->layers[i]);
    }
    story_event(story, (struct event){.kind = EVENT_OPTIMIZER, .optimizer = 1});
    training->first_free_address = story->next_address;
}

static void step(struct training *training) {
    struct story *story = training->story;
    story_at(story, "train.py", 5);
    story_event(story, (struct event){.kind = EVENT_STEP_BEGIN, .optimizer = 1});
    for (size_t i = 0; !training->has_state && i < training->layer_count; i++) {
        uint64_t size = 2 * training->unit;
        story_role(story, story_allocate(story, size), size, CATEGORY_OPTIMIZER, training->layers[i]);
        training->first_free_address = story->next_address;
    }
    training->has_state = true;
    story_event(story, (struct event){.kind = EVENT_STEP_END, .optimizer = 1});
    for (size_t i = 0; i < training->layer_count; i++) story_free(story, training->gradients[i]);
}

void training_iteration(struct training *training, uint64_t scale) {
    struct story *story = training->story;
    uint64_t unit = training->unit, activations[TRAINING_MOST_LAYERS], nodes[TRAINING_MOST_LAYERS];
    story->next_address = training->first_free_address;
    story_at(story, "train.py", 2);
    story_enter(story, training->root, STORY_TRAINING);
    for (size_t i = 0; i < training->layer_count; i++) {
        story_at(story, "train.py", 3);
        story_enter(story, training->layers[i], STORY_TRAINING);
        uint64_t temporary = story_allocate(story, 3 * unit);
        activations[i] = story_allocate(story, 2 * scale * unit);
        story_free(story, temporary);
        nodes[i] = story_exit(story, training->layers[i]);
    }
    story_exit(story, training->root);

    story_at(story, "train.py", 4);
    story_event(story, (struct event){.kind = EVENT_BACKWARD_BEGIN});
    for (size_t i = training->layer_count; i--;) {
        story_marker(story, nodes[i]);
        uint64_t temporary = story_allocate(story, unit);
        training->gradients[i] = story_allocate(story, unit);
        story_free(story, temporary);
        story_free(story, activations[i]);
    }
    for (size_t i = 0; i < training->layer_count; i++)
        story_role(story, training->gradients[i], unit, CATEGORY_GRADIENT, training->layers[i]);
    story_event(story, (struct event){.kind = EVENT_BACKWARD_END});
    step(training);
}
