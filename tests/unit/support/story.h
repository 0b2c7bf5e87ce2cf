/* Writes a trace by hand, a step at a time, for tests whose expected values are plain arithmetic. */
#pragma once

#include "formats/trace/writer.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { STORY_TRAINING = CALL_GRAD_ENABLED | CALL_TRAINING | CALL_HAS_PARAMETERS };

struct story {
    char path[64];
    int descriptor;
    struct trace_writer *writer;
    struct trace_stream *stream;
    struct catalog *catalog;
    uint64_t time, next_address, sequence;
    uint32_t thread, stack; /* given to each event */
    uint8_t device;         /* cuda:0 at first */
};

/* Starts a file with one process. `options` may be NULL. */
void story_begin(struct story *story, const struct trace_writer_options *options);
void story_next_process(struct story *story);
/* Closes the file, which stays at `path` until story_remove(). */
void story_end(struct story *story);
void story_remove(struct story *story);

/* Fills in the time, the thread and, where it is 0, the stack. */
void story_event(struct story *story, struct event event);
/* Makes this the stack of later events. */
void story_at(struct story *story, const char *file, uint32_t line);
uint32_t story_module(struct story *story, uint32_t parent, const char *name, const char *class_name);
/* Returns a new address. */
uint64_t story_allocate(struct story *story, uint64_t size);
void story_free(struct story *story, uint64_t address);
void story_role(struct story *story, uint64_t address, uint64_t size, enum category category, uint32_t module);
/* CALL_ROOT is added for a module with no parent. */
void story_enter(struct story *story, uint32_t module, uint16_t flags);
/* The call makes one autograd node as it leaves; returns its number, for story_marker(). */
uint64_t story_exit(struct story *story, uint32_t module);
void story_marker(struct story *story, uint64_t node);
