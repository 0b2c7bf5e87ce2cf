/* A finished story, opened for replay. */
#pragma once

#include "analyze/replay/survey.h"
#include "tests/unit/support/story.h"

/* Ends the story, opens it and removes its file. Release it with run_close(process->run). */
static inline const struct process *story_open(struct story *story) {
    story_end(story);
    struct run *run = run_open((const char *[]){story->path}, 1, NULL, NULL);
    story_remove(story);
    assert_non_null(run);
    assert_true(run->processes.count);
    return run->processes.items[0];
}
