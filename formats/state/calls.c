#include "formats/state/calls.h"

enum { MOST_CALLS = 1 << 18 };

void call_log_close(struct call_log *log, size_t index, uint64_t exit_sequence) {
    log->items[index].exit_sequence = exit_sequence;
    if (index + 1 == log->count && exit_sequence <= log->items[index].enter_sequence) log->count--;
}

const struct call *call_log_parent(const struct call_log *log, const struct call *call) {
    size_t distance = call->parent_distance;
    return distance && distance <= (size_t)(call - log->items) ? call - distance : NULL;
}

const struct call *call_log_find(const struct call_log *log, uint64_t sequence) {
    size_t low = 0, high = log->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (log->items[middle].enter_sequence <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    const struct call *call = low ? &log->items[low - 1] : NULL;
    while (call && call->exit_sequence <= sequence) call = call_log_parent(log, call);
    return call;
}

void call_log_prune(struct call_log *log, uint64_t position) {
    size_t old = log->count > MOST_CALLS ? log->count / 2 : 0;
    while (old < log->count && log->items[old].position < position) old++;
    if (old) array_remove(log, 0, old);
}
