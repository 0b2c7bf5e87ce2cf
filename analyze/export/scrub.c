#include "analyze/export/scrub.h"

#include "analyze/replay/stacks.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "formats/import/words.h"

void scrub_init(struct scrub *scrub, const struct process_list *processes, bool anonymizes) {
    *scrub = (struct scrub){.anonymizes = anonymizes};
    secrets_gather(&scrub->secrets, processes);
}

static void forget_record(struct scrub *scrub) {
    array_each (text, &scrub->record_texts) free(*text);
    scrub->record_texts.count = 0;
}

void scrub_clear(struct scrub *scrub) {
    forget_record(scrub);
    array_clear(&scrub->record_texts);
    secrets_clear(&scrub->secrets);
    aliases_clear(&scrub->aliases);
    catalog_clear(&scrub->paths);
    map_clear(&scrub->short_paths);
    map_clear(&scrub->file_names);
    map_clear(&scrub->strings);
}

static const char *last_of(const char *text, const char *part) {
    const char *found = NULL;
    for (const char *next = text; (next = strstr(next, part)); next++) found = next;
    return found;
}

/* Files of one name in different folders must stay apart, so later ones get a number for a folder. */
static char *own_path(struct scrub *scrub, const char *path, const char *name) {
    if (scrub->anonymizes) return memory_string(aliases_of(&scrub->aliases, ALIAS_FILE, path));
    uint64_t key = map_hash(path, strlen(path)), name_key = map_hash(name, strlen(name));
    uint64_t place = map_get(&scrub->short_paths, key);
    if (!place) {
        map_put(&scrub->file_names, name_key, place = map_get(&scrub->file_names, name_key) + 1);
        map_put(&scrub->short_paths, key, place);
    }
    char *clean = secrets_clean_name(&scrub->secrets, name);
    if (place == 1) return clean;
    char *numbered = text_format("%u/%s", (unsigned)place, clean);
    free(clean);
    return numbered;
}

/* It keeps the part by which a library's file is told from the user's. `path` has a slash before it. */
static char *library_path(const char *path, const char *name) {
    const char *found;
    if ((found = last_of(path, "-packages/"))) return text_format("site%s", found);
    if ((found = last_of(path, "/lib/python3")) || (found = last_of(path, "/Lib/"))) return memory_string(found + 1);
    if (strstr(path, "torchinductor_")) return text_format("torchinductor_cache/%s", name);
    if ((found = last_of(path, "/torch/"))) return text_format("site-packages%s", found);
    if (*name == '<') return memory_string(name);
    bool starts_at_package = path[1] != '/' && !strchr(path, ':');
    return text_format("site-packages/%s", starts_at_package ? path + 1 : name);
}

static char *clean_path(struct scrub *scrub, const char *original, enum file_kind kind) {
    char *path = text_format("/%s", original), *clean;
    for (char *slash = path; (slash = strchr(slash, '\\'));) *slash = '/';
    const char *name = strrchr(path, '/') + 1;
    if (kind == FILE_TORCH || kind == FILE_LIBRARY)
        clean = library_path(path, name);
    else
        clean = own_path(scrub, path, name);
    if (strcmp(clean, original) != 0) catalog_intern_string(&scrub->paths, original);
    free(path);
    return clean;
}

/* A tensor's label is its dotted name, and then its type and shape. */
static char *anonymous_label(struct scrub *scrub, const char *label) {
    struct buffer result = {0};
    const char *shape = strrchr(label, ' ');
    if (!shape || !strchr(shape, '[')) shape = label + strlen(label);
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

static char *clean_string(struct scrub *scrub, uint32_t id, enum string_use use) {
    static const enum alias_kind kinds[] = {[USE_OWN_FUNCTION] = ALIAS_FUNCTION,
                                            [USE_CLASS] = ALIAS_CLASS,
                                            [USE_ATTRIBUTE] = ALIAS_ATTRIBUTE,
                                            [USE_SPAN] = ALIAS_SPAN};
    const char *text = catalog_string(scrub->process->catalog, id);
    if (use == USE_PLAIN) return memory_string(text);
    if (use == USE_FILE) return clean_path(scrub, text, (enum file_kind)scrub->process->file_kinds[id]);
    if (scrub->anonymizes)
        return use == USE_LABEL ? anonymous_label(scrub, text)
                                : memory_string(aliases_of(&scrub->aliases, kinds[use], text));
    return (use == USE_SPAN ? secrets_clean_sentence : secrets_clean_name)(&scrub->secrets, text);
}

static uint32_t map_string(struct scrub *scrub, uint32_t id, enum string_use use) {
    if (!id || id >= scrub->process->catalog->strings.count) return 0;
    uint64_t key = (uint64_t)id * USE_COUNT + use, known = map_get(&scrub->strings, key);
    if (known) return (uint32_t)known - 1;
    char *text = clean_string(scrub, id, use);
    uint32_t mapped = catalog_intern_string(scrub->catalog, text);
    free(text);
    map_put(&scrub->strings, key, (uint64_t)mapped + 1);
    return mapped;
}

static char *clean_sentence(struct scrub *scrub, const char *sentence) {
    char *clean = secrets_clean_sentence(&scrub->secrets, sentence);
    if (!scrub->anonymizes) return clean;
    char *renamed = aliases_apply(&scrub->aliases, clean);
    free(clean);
    return renamed;
}

static bool has_prefix_among(const char *key, const char *prefixes) {
    char *prefix = text_format("%.*s", (int)strcspn(key, ".:"), key);
    bool found = word_is_among(prefix, prefixes);
    free(prefix);
    return found;
}

/* NULL to drop it. A fact that this release does not know is only kept if it is a number. */
static char *clean_fact(struct scrub *scrub, const char *key, const char *value) {
    int64_t number;
    if (has_prefix_among(key, " user command directory library_paths cluster ")) return NULL;
    if (!strcmp(key, FACT_HOST)) return memory_string(aliases_of(&scrub->aliases, ALIAS_HOST, value));
    if (!strcmp(key, FACT_EXCEPTION) && scrub->anonymizes)
        return memory_string(aliases_of(&scrub->aliases, ALIAS_CLASS, value));
    if (text_to_integer(value, &number) ||
        has_prefix_among(key, " ended origin size_basis inferred fsdp ddp pipeline "))
        return memory_string(value);
    if (has_prefix_among(key, " version allocator cpu cuda exception "))
        return secrets_clean_name(&scrub->secrets, value);
    if (has_prefix_among(key, " warning inexact predicted ")) return clean_sentence(scrub, value);
    if (!has_prefix_among(key, " config ") || strpbrk(value, "/\\")) return NULL;
    /* A setting is read again, so it is kept as it is or not at all. */
    char *clean = clean_sentence(scrub, value);
    if (!strcmp(clean, value) && !(scrub->anonymizes && strpbrk(value, ".[{_"))) return clean;
    free(clean);
    return NULL;
}

static void begin(void *owner, const struct process *process, struct catalog *catalog) {
    struct scrub *scrub = owner;
    const struct catalog *old = process->catalog;
    scrub->process = process;
    scrub->catalog = catalog;
    map_empty(&scrub->strings);
    for (uint32_t id = 1; id < old->frames.count; id++) {
        struct frame frame = old->frames.items[id];
        enum file_kind kind = stack_frame_kind(process, id);
        frame.file = map_string(scrub, frame.file, USE_FILE);
        frame.function = map_string(scrub, frame.function,
                                    kind == FILE_TORCH || kind == FILE_LIBRARY ? USE_PLAIN : USE_OWN_FUNCTION);
        catalog_define_frame(catalog, id, frame);
    }
    for (uint32_t id = 1; id < old->modules.count; id++) {
        struct module_definition module = old->modules.items[id];
        module.name = map_string(scrub, module.name, USE_ATTRIBUTE);
        module.class_name = map_string(scrub, module.class_name, USE_CLASS);
        catalog_define_module(catalog, id, module);
    }
    array_each (fact, &old->facts) {
        char *value = *fact->value ? clean_fact(scrub, fact->key, fact->value) : memory_string("");
        catalog_set_fact(value ? catalog : &scrub->paths, fact->key, value ? value : "dropped");
        free(value);
    }
}

static uint32_t map_event_string(uint32_t id, void *owner) {
    return map_string(owner, id, ((struct scrub *)owner)->event_use);
}

static void edit_event(void *owner, struct event *event) {
    struct scrub *scrub = owner;
    switch (event->kind) {
    case EVENT_ROLE: scrub->event_use = USE_LABEL; break;
    case EVENT_OPTIMIZER: scrub->event_use = USE_CLASS; break;
    case EVENT_SPAN_BEGIN:
    case EVENT_SPAN_END: scrub->event_use = event->flags & SPAN_FUNCTION ? USE_OWN_FUNCTION : USE_SPAN; break;
    default: scrub->event_use = USE_PLAIN; /* a shape, or one of memcap's own words */
    }
    event_map_strings(event, map_event_string, scrub);
}

/* A field whose name starts with '@' says what a profiler's record is about. Its others come from the user's hooks. */
static char *clean_field(struct scrub *scrub, const char *topic, const struct record_field *field) {
    const char *text = field->text;
    bool names_function = !strcmp(field->name, "@function");
    if (!names_function && (*field->name == '@' || word_is_among(text, " gpipe 1f1b interleaved pt_data_worker ")))
        return secrets_clean_name(&scrub->secrets, text);
    if (!scrub->anonymizes)
        return names_function ? secrets_clean_name(&scrub->secrets, text) : clean_sentence(scrub, text);
    if (names_function) return memory_string(aliases_of(&scrub->aliases, ALIAS_FUNCTION, text));
    if (!strcmp(topic, "worker")) return memory_string("worker");
    return memory_string(text_starts_with(field->name, "json:") ? "null" : "(removed)");
}

static void edit_record(void *owner, const char *topic, struct record_field *fields, size_t count) {
    struct scrub *scrub = owner;
    forget_record(scrub);
    for (size_t i = 0; i < count; i++)
        if (fields[i].type == RECORD_TEXT) {
            char *text = clean_field(scrub, topic, &fields[i]);
            fields[i].text = *array_push(&scrub->record_texts) = text;
        }
}

struct copy_editor scrub_editor(struct scrub *scrub) {
    return (struct copy_editor){begin, edit_event, edit_record, scrub};
}
