#include "capture/agent/autograd/markers.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/torch/objects.h"
#include "capture/agent/torch/symbols.h"
#include "formats/base/limits.h"

enum {
    EDGE_SLOTS = 1 << 16, /* nodes from a forward pass to its backward pass; beyond that, each gets a marker */
    LONGEST_SEARCH = 64,
};

static void (*real_evaluate)(void *engine, void *task, const uint64_t *node, void *inputs, void *queue);
static uint64_t (*torch_thread)(void);
static int (*current_graph_task)(void);
static size_t sequence_word;
static atomic_int open_passes;

/* The highest edge that has fallen in each slot. Threads share them, which can only add markers. */
static _Atomic uint64_t edges[EDGE_SLOTS];
/* PyTorch's id for a thread, above our number for it. */
static _Atomic uint64_t threads[LIMIT_THREADS];

static _Thread_local struct {
    uint64_t sequence, thread;
    int task;
} last_node;

void markers_note_pass(bool begins) { open_passes += begins ? 1 : -(open_passes > 0); }

void markers_note_thread(void) {
    if (!torch_thread) return;
    uint64_t id = torch_thread();
    atomic_store_explicit(&threads[id % LIMIT_THREADS], id << 32 | recorder_thread(), memory_order_relaxed);
}

void markers_note_edge(uint64_t sequence) {
    _Atomic uint64_t *slot = &edges[sequence % EDGE_SLOTS];
    if (sequence > atomic_load_explicit(slot, memory_order_relaxed))
        atomic_store_explicit(slot, sequence, memory_order_relaxed);
}

/* The engine runs nodes from the newest to the oldest. */
static bool may_cross_edge(uint64_t from, uint64_t to) {
    if (to >= from || from - to > LONGEST_SEARCH) return true;
    for (uint64_t sequence = to + 1; sequence <= from; sequence++)
        if (atomic_load_explicit(&edges[sequence % EDGE_SLOTS], memory_order_relaxed) >= sequence) return true;
    return false;
}

static void note_node(uint64_t sequence, uint64_t thread) {
    if (sequence == UINT64_MAX) return; /* it accumulates a gradient, straight after the node that computed it */
    int task = current_graph_task();
    bool is_news = task != last_node.task || thread != last_node.thread || may_cross_edge(last_node.sequence, sequence);
    last_node.sequence = sequence;
    last_node.thread = thread;
    last_node.task = task;
    if (!is_news) return;
    uint64_t known = atomic_load_explicit(&threads[thread % LIMIT_THREADS], memory_order_relaxed);
    uint32_t origin = known >> 32 == thread ? (uint32_t)known : LIMIT_THREADS; /* which has made no call */
    recorder_put(&(struct event){.kind = EVENT_BACKWARD_MARKER, .call = {sequence, origin}});
}

HOT static void hook_evaluate(void *engine, void *task, const uint64_t *node, void *inputs, void *queue) {
    if (recorder_is_on() && open_passes) note_node(node[sequence_word], node[sequence_word + NODE_THREAD_WORD]);
    real_evaluate(engine, task, node, inputs, queue);
}

bool markers_install(const void *sample, uint64_t sequence) {
    const uint64_t *words = sample;
    torch_thread = rebind_lookup(SYMBOL_THREAD_ID);
    current_graph_task = rebind_lookup(SYMBOL_GRAPH_TASK);
    if (!torch_thread || !current_graph_task) return false;
    for (sequence_word = 0; sequence_word < NODE_HEADER_WORDS; sequence_word++)
        if (words[sequence_word] == sequence)
            return words[sequence_word + NODE_THREAD_WORD] == torch_thread() &&
                   rebind(SYMBOL_EVALUATE_NODE, hook_evaluate, &real_evaluate);
    return false;
}
