/* The keys and values that a snapshot is known to hold. They are interned first, so a word's number is its id. */
#pragma once

/* clang-format off */
#define SNAPSHOT_WORDS(WORD) \
    /* Keys that we read. */ \
    WORD(action) WORD(addr) WORD(address) WORD(allocator_settings) WORD(blocks) WORD(category) WORD(device) WORD(device_free) \
    WORD(device_traces) WORD(device_type) WORD(max_split_size) WORD(expandable_segments) WORD(external_annotations) WORD(filename) WORD(frames) \
    WORD(history) WORD(is_expandable) WORD(line) WORD(name) WORD(pool_id) WORD(PYTORCH_ALLOC_CONF) \
    WORD(PYTORCH_CUDA_ALLOC_CONF) WORD(real_size) WORD(requested_size) WORD(segment_pool_id) WORD(segments) \
    WORD(size) WORD(stage) WORD(state) WORD(stream) WORD(time_us) WORD(total_size) \
    /* Keys that we have no use for, from `active_size`. */ \
    WORD(active_size) WORD(allocated_size) WORD(segment_type) WORD(compile_context) WORD(user_metadata) \
    WORD(internal_metadata) WORD(fx_node_op) WORD(fx_node_name) WORD(fx_original_trace) \
    WORD(categories) WORD(expandable_segment_base) WORD(expandable_reservation_size) WORD(expandable_segment_size) \
    WORD(expandable_segment_handle_type) WORD(host_segments) WORD(host_traces) \
    /* Values, from `alloc`. */ \
    WORD(alloc) WORD(free_requested) WORD(free_completed) WORD(free) WORD(segment_alloc) WORD(segment_free) \
    WORD(segment_map) WORD(segment_unmap) WORD(oom) WORD(snapshot) WORD(annotate) WORD(active_allocated) \
    WORD(active_pending_free) WORD(active_awaiting_free) WORD(START)
/* clang-format on */

#define SNAPSHOT_WORD_NUMBER(word) WORD_##word,
enum snapshot_word { WORD_NONE, SNAPSHOT_WORDS(SNAPSHOT_WORD_NUMBER) WORD_COUNT };
