#include "analyze/predict/settings.h"

#include "analyze/allocator/model.h"
#include "analyze/predict/pass.h"

#define KEY_ROW(type, field, read, name, ...) {name, read, offsetof(struct settings, field), {__VA_ARGS__}},

static const struct key keys[] = {ALL_KEYS(KEY_ROW)};
/* The file may be the job's own configuration. */
static const struct key_table table = {keys, COUNT_OF(keys), "the configuration", "activation_checkpointing",
                                       .shares_file = true};

bool settings_read(struct settings *settings, struct yaml_tree *file, const struct arguments *arguments,
                   struct error *error) {
    struct settings flags = *settings = (struct settings){0};
    if (!key_table_read_flags(&table, &flags, arguments, error) ||
        (flags.config &&
         !(yaml_tree_load(file, flags.config, error) && key_table_read(&table, settings, file->root, error))))
        return false;
    for (const struct whatif_pass *const *pass = passes; *pass; pass++)
        if ((*pass)->yield_to_flags) (*pass)->yield_to_flags(settings, &flags);
    key_table_read_flags(&table, settings, arguments, error);
    if (arguments_value(arguments, "budget") && !flags.budget) return error_set(error, "--budget must be more than 0");
    struct allocator_settings allocator = allocator_defaults();
    if (!allocator_settings_parse(&allocator, settings->allocator, error)) return error_prefix(error, "--allocator");
    if (allocator.unmodelled)
        return error_set(error, "--allocator knows expandable_segments, max_split_size_mb, max_non_split_rounding_mb, "
                                "large_segment_size_mb and roundup_power2_divisions");
    for (const struct whatif_pass *const *pass = passes; *pass; pass++)
        if ((*pass)->settle && !(*pass)->settle(settings, error)) return false;
    return true;
}

bool settings_rewrite(const struct settings *settings) {
    const struct whatif_pass *const *pass = passes;
    while (*pass && !(*pass)->is_asked(settings)) pass++;
    return *pass;
}
