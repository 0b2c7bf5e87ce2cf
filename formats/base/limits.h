/* Bounds on what any input may ask of us, all far above real use. docs/limits.md states them for users. */
#pragma once

enum {
    LIMIT_STRING_BYTES = 64 << 10,
    LIMIT_NESTING = 1024,          /* open calls in a thread, module depth, containers in a parsed file */
    LIMIT_STACK_DEPTH = 4096,      /* frames that a reader follows */
    LIMIT_CHUNK_BYTES = 256 << 20, /* a chunk's payload, decompressed */
    LIMIT_CHUNK_EVENTS = 1 << 17,
    LIMIT_CHUNK_RATIO = 4096, /* decompressed to compressed size, for a payload of over 16 MiB */
    LIMIT_LIVE_BLOCKS = 4 << 20,
    LIMIT_BLOCK_ROLES = 1 << 16,
    LIMIT_SEGMENTS = 1 << 18,
    LIMIT_DEFINITIONS = 4 << 20, /* strings, and stack frames, of one process */
    LIMIT_MODULES = 1 << 20,
    LIMIT_FACTS = 1 << 12,
    LIMIT_THREADS = 1 << 12,
    LIMIT_PROCESSES = 1 << 16, /* in one file */
};
