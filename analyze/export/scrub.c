#include "analyze/export/scrub.h"

#include "analyze/export/public.h"
#include "formats/base/text.h"
#include "formats/event/libraries.h"

void scrub_init(struct scrub *scrub, const struct process_list *processes, bool anonymizes) {
    *scrub = (struct scrub){.anonymizes = anonymizes};
    secrets_gather(&scrub->secrets, processes);
    array_each (process, processes) aliases_learn_indexes(&scrub->aliases, (*process)->catalog);
}

void scrub_clear(struct scrub *scrub) {
    array_each (text, &scrub->record_texts) free(*text);
    array_clear(&scrub->record_texts);
    secrets_clear(&scrub->secrets);
    aliases_clear(&scrub->aliases);
    catalog_clear(&scrub->paths);
    map_clear(&scrub->short_paths);
    map_clear(&scrub->file_names);
    map_clear(&scrub->strings);
}

/* Files of one name in different folders must stay apart, so later ones get a number for a folder. So does one that
 * would pass for a library's without it. */
static char *own_path(struct scrub *scrub, const char *path, const char *name) {
    uint64_t key = map_hash(path, strlen(path)), name_key = map_hash(name, strlen(name));
    uint64_t place = map_get(&scrub->short_paths, key);
    if (!place) {
        map_put(&scrub->file_names, name_key, place = map_get(&scrub->file_names, name_key) + 1);
        map_put(&scrub->short_paths, key, place);
    }
    char *clean = secrets_clean_name(&scrub->secrets, name);
    if (place == 1 && !library_folder_length(name)) return clean;
    char *numbered = text_format("%u/%s", (unsigned)place, clean);
    free(clean);
    return numbered;
}

/* Generated code's name may go on to say which of the user's files it came from. */
static char *imaginary_path(const char *path) {
    static const char generated[] = "<eval_with_key>";
    if (!text_starts_with(path, generated)) return memory_string("<frozen module>");
    return text_format("%.*s", (int)(strlen(generated) + strspn(path + strlen(generated), ".0123456789")), path);
}

/* The copy's files are of the same kinds as the original's, by these folders alone. */
static char *shown_path(struct scrub *scrub, const char *path, struct file_origin origin) {
    static const char *const folders[] = {[HOME_NONE] = "",
                                          [HOME_PACKAGES] = "site-packages/",
                                          [HOME_STANDARD] = "lib/python3/",
                                          [HOME_INDUCTOR] = "torchinductor_cache/",
                                          [HOME_IMAGINARY] = ""};
    const char *folder = folders[origin.home];
    if (origin.is_public) return text_format("%s%s", folder, origin.inside);
    if (origin.home == HOME_IMAGINARY) return imaginary_path(path);
    if (scrub->anonymizes)
        return text_format("%s%s%s", folder, aliases_of(&scrub->aliases, ALIAS_FILE, path),
                           origin.kind == FILE_NATIVE ? ".c" : ".py");
    if (origin.home == HOME_NONE) return own_path(scrub, path, origin.inside);
    char *inside = secrets_clean_name(&scrub->secrets, origin.inside), *shown = text_format("%s%s", folder, inside);
    free(inside);
    return shown;
}

static char *clean_path(struct scrub *scrub, const char *path) {
    struct file_origin origin = file_origin_of(path, scrub->library_folders);
    char *clean = shown_path(scrub, path, origin);
    for (char *slash = clean; (slash = strchr(slash, '\\'));) *slash = '/';
    if (strcmp(clean, path) != 0) catalog_intern_string(&scrub->paths, path);
    return clean;
}

/* A tensor's label is its dotted name, and then its type and shape. */
static char *anonymous_label(struct scrub *scrub, const char *label) {
    struct buffer result = {0};
    const char *shape = strrchr(label, ' ') ? strrchr(label, ' ') : label;
    if (!strchr(shape, '[') || !public_has_only(shape, WORDS_SHAPE)) shape = label + strlen(label);
    for (size_t length; label < shape; label += length) {
        length = strcspn(label, ". ");
        char *word = text_format("%.*s", (int)length, label);
        buffer_print(&result, "%s", aliases_of(&scrub->aliases, ALIAS_ATTRIBUTE, word));
        if (label + length < shape) buffer_append(&result, label + length++, 1);
        free(word);
    }
    buffer_print(&result, "%s", shape);
    return buffer_text(&result);
}

/* fully_shard() gives a module a class named FSDP + the old one, and reports show the old one. */
static char *anonymous_class(struct scrub *scrub, const char *name) {
    size_t prefix = text_starts_with(name, "FSDP") ? strlen("FSDP") : 0;
    return text_format("%.*s%s", (int)prefix, name, aliases_of(&scrub->aliases, ALIAS_CLASS, name + prefix));
}

static char *clean_string(struct scrub *scrub, const char *text, enum string_use use) {
    if (use == USE_PUBLIC || (use == USE_SHAPE && public_has_only(text, WORDS_SHAPE)) ||
        (use == USE_OUR_WORD && public_has_only(text, WORDS_OURS)))
        return memory_string(text);
    if (use == USE_FILE) return clean_path(scrub, text);
    if (!scrub->anonymizes)
        return (use == USE_SPAN ? secrets_clean_sentence : secrets_clean_name)(&scrub->secrets, text);
    if (use == USE_LABEL) return anonymous_label(scrub, text);
    if (use == USE_CLASS) return anonymous_class(scrub, text);
    enum alias_kind kind = use == USE_OWN_FUNCTION ? ALIAS_FUNCTION
                           : use == USE_ATTRIBUTE  ? ALIAS_ATTRIBUTE
                                                   : ALIAS_SPAN;
    return memory_string(aliases_of(&scrub->aliases, kind, text));
}

static uint32_t map_string(struct scrub *scrub, uint32_t id, enum string_use use) {
    if (!id || id >= scrub->process->catalog->strings.count) return 0;
    uint64_t key = (uint64_t)id * USE_COUNT + use, known = map_get(&scrub->strings, key);
    if (known) return (uint32_t)known - 1;
    char *text = clean_string(scrub, catalog_string(scrub->process->catalog, id), use);
    uint32_t mapped = catalog_intern_string(scrub->catalog, text);
    free(text);
    map_put(&scrub->strings, key, (uint64_t)mapped + 1);
    return mapped;
}

/* memcap's wrapper of a profiled function takes that function's name, and a dump's stacks show it. */
static enum string_use use_of_functions(const struct scrub *scrub, const char *path) {
    struct file_origin origin = file_origin_of(path, scrub->library_folders);
    return origin.is_public && !text_starts_with(origin.inside, "memcap") ? USE_PUBLIC : USE_OWN_FUNCTION;
}

static void copy_frames(struct scrub *scrub) {
    const struct catalog *old = scrub->process->catalog;
    struct map uses = {0}; /* from a file to 1 + the use of its functions' names */
    scrub->library_folders = library_folders_of(old);
    for (uint32_t id = 1; id < old->frames.count; id++) {
        struct frame frame = old->frames.items[id];
        uint64_t key = (uint64_t)frame.file + 1;
        if (!map_get(&uses, key)) map_put(&uses, key, 1 + use_of_functions(scrub, catalog_string(old, frame.file)));
        frame.file = map_string(scrub, frame.file, USE_FILE);
        frame.function = map_string(scrub, frame.function, (enum string_use)(map_get(&uses, key) - 1));
        catalog_define_frame(scrub->catalog, id, frame);
    }
    free(scrub->library_folders);
    map_clear(&uses);
}

static void begin(void *owner, const struct process *process, struct catalog *catalog) {
    struct scrub *scrub = owner;
    const struct catalog *old = process->catalog;
    scrub->process = process;
    scrub->catalog = catalog;
    map_empty(&scrub->strings);
    copy_frames(scrub);
    for (uint32_t id = 1; id < old->modules.count; id++) {
        struct module_definition module = old->modules.items[id];
        module.name = map_string(scrub, module.name, USE_ATTRIBUTE);
        module.class_name = map_string(scrub, module.class_name, USE_CLASS);
        catalog_define_module(catalog, id, module);
    }
    scrub_facts(scrub);
}

static uint32_t map_event_string(uint32_t id, enum event_string what, void *owner) {
    static const enum string_use uses[] = {
        [STRING_SHAPE] = USE_SHAPE,    [STRING_TENSOR_LABEL] = USE_LABEL, [STRING_CLASS] = USE_CLASS,
        [STRING_SPAN_NAME] = USE_SPAN, [STRING_OPERATION] = USE_SPAN,     [STRING_OUR_WORD] = USE_OUR_WORD,
    };
    struct scrub *scrub = owner;
    return map_string(scrub, id, scrub->names_function ? USE_OWN_FUNCTION : uses[what]);
}

static void edit_event(void *owner, struct event *event) {
    struct scrub *scrub = owner;
    scrub->names_function = event_traits[event->kind].values[0] == STRING_SPAN_NAME && event->flags & SPAN_FUNCTION;
    event_map_strings(event, map_event_string, scrub);
}

struct copy_editor scrub_editor(struct scrub *scrub) {
    return (struct copy_editor){begin, edit_event, scrub_record, scrub};
}
