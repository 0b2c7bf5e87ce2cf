/* Backward has no Python frames and no module calls. But each autograd node carries the number that its thread gave
 * it, and the calls record those numbers. So a hook on the engine says which node is next, whenever that may belong to
 * another call than the last. It adds nothing to the graph, and needs no GIL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `sample` is a torch::autograd::Node that this thread made, and whose number is `sequence`. False if the engine
 * cannot be hooked, or nodes are not laid out as expected. */
bool markers_install(const void *sample, uint64_t sequence);
/* A backward pass begins or ends. One that we were not told of, which C++ started, gets no markers: nothing would end
 * it. */
void markers_note_pass(bool begins);
/* This thread is about to make nodes. */
void markers_note_thread(void);
/* A call begins or ends, and the next node will have the number `sequence`. */
void markers_note_edge(uint64_t sequence);
