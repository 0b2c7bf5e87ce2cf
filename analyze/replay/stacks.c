#include "analyze/replay/stacks.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

uint8_t *stacks_classify_files(const struct catalog *catalog) {
    uint8_t *kinds = memory_zeroed(catalog->strings.count, 1);
    struct file_classifier classifier = {catalog};
    array_each (frame, &catalog->frames) {
        if (frame->file < catalog->strings.count) kinds[frame->file] = (uint8_t)file_classify(&classifier, frame->file);
    }
    file_classifier_clear(&classifier);
    return kinds;
}

enum file_kind stack_frame_kind(const struct process *process, uint32_t frame) {
    uint32_t file = catalog_frame(process->catalog, frame)->file;
    return file < process->catalog->strings.count ? (enum file_kind)process->file_kinds[file] : FILE_NATIVE;
}

struct source_line stack_frame_line(const struct process *process, uint32_t frame) {
    if (!frame) return (struct source_line){0};
    const struct frame *found = catalog_frame(process->catalog, frame);
    return (struct source_line){catalog_string(process->catalog, found->file),
                                catalog_string(process->catalog, found->function), found->line};
}

static uint32_t innermost_of(const struct process *process, uint32_t stack, enum file_kind enough) {
    uint32_t best = stack;
    for (unsigned depth = 0; stack && depth < LIMIT_STACK_DEPTH; depth++) {
        enum file_kind kind = stack_frame_kind(process, stack);
        if (kind >= enough) return stack;
        if (kind > stack_frame_kind(process, best)) best = stack;
        stack = catalog_frame(process->catalog, stack)->caller;
    }
    return best;
}

uint32_t stack_user_frame(const struct process *process, uint32_t stack) {
    return innermost_of(process, stack, FILE_USER);
}

uint32_t stack_code_frame(const struct process *process, uint32_t stack) {
    return innermost_of(process, stack, FILE_LIBRARY);
}

uint32_t stack_code_caller(const struct process *process, uint32_t frame) {
    frame = stack_code_frame(process, catalog_frame(process->catalog, frame)->caller);
    return stack_frame_kind(process, frame) >= FILE_LIBRARY ? frame : 0;
}

uint64_t stack_line_key(const struct process *process, uint32_t frame) {
    if (!frame) return 0;
    struct source_line line = stack_frame_line(process, frame);
    uint64_t parts[] = {map_hash(line.file, strlen(line.file)), map_hash(line.function, strlen(line.function)),
                        line.line};
    return map_hash(parts, sizeof parts);
}

const char *stack_short_path(const struct process *process, const char *path) {
    struct file_origin origin = file_origin_of(path, "");
    if (origin.home == HOME_PACKAGES) return origin.inside;
    const char *directory = catalog_fact(process->catalog, FACT_DIRECTORY);
    if (directory && text_starts_with(path, directory) && path[strlen(directory)] == '/')
        return path + strlen(directory) + 1;
    return path;
}

char *stack_frame_text(const struct process *process, uint32_t frame) {
    if (!frame) return memory_string("(no stack)");
    struct source_line line = stack_frame_line(process, frame);
    return text_format("%s:%u in %s", stack_short_path(process, line.file), line.line, line.function);
}

char *stack_text(const struct process *process, uint32_t stack) {
    struct buffer text = {0};
    for (unsigned depth = 0; stack && depth < LIMIT_STACK_DEPTH; depth++) {
        struct source_line line = stack_frame_line(process, stack);
        buffer_print(&text, "%s%s:%u in %s", depth ? "\n" : "", line.file, line.line, line.function);
        stack = catalog_frame(process->catalog, stack)->caller;
    }
    return buffer_text(&text);
}
