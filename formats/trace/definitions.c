#include "formats/trace/definitions.h"

enum section { SECTION_STRINGS = 1, SECTION_FRAMES = 2, SECTION_MODULES = 3, SECTION_FACTS = 4 };

static void close_section(enum section kind, struct buffer *section, struct buffer *buffer) {
    if (section->size) {
        buffer_put_number(buffer, kind);
        buffer_put_number(buffer, section->size);
        buffer_append(buffer, section->bytes, section->size);
    }
    buffer_clear(section);
}

static void encode_strings_and_frames(const struct catalog *catalog, struct definitions_mark from,
                                      struct buffer *buffer) {
    struct buffer section = {0};
    for (size_t id = MAXIMUM(from.strings, 1); id < catalog->strings.count; id++) {
        if (!section.size) buffer_put_number(&section, id);
        buffer_put_text(&section, catalog_string(catalog, id));
    }
    close_section(SECTION_STRINGS, &section, buffer);
    for (size_t id = MAXIMUM(from.frames, 1); id < catalog->frames.count; id++) {
        const struct frame *frame = &catalog->frames.items[id];
        if (!section.size) buffer_put_number(&section, id);
        buffer_put_number(&section, frame->caller ? id - frame->caller : 0);
        buffer_put_number(&section, frame->file);
        buffer_put_number(&section, frame->function);
        buffer_put_number(&section, frame->line);
    }
    close_section(SECTION_FRAMES, &section, buffer);
}

static void put_module(const struct catalog *catalog, uint32_t id, uint32_t *previous, struct buffer *section) {
    const struct module_definition *module = catalog_module(catalog, id);
    buffer_put_number(section, zigzag((uint64_t)id - *previous));
    buffer_put_number(section, module->parent ? zigzag((uint64_t)id - module->parent) + 1 : 0);
    buffer_put_number(section, module->name);
    buffer_put_number(section, module->class_name);
    buffer_put_number(section, module->flags);
    *previous = id;
}

static void put_fact(const struct fact *fact, struct buffer *section) {
    buffer_put_text(section, fact->key);
    buffer_put_text(section, fact->value);
}

void definitions_encode_changes(struct catalog *catalog, struct definitions_mark *mark, struct buffer *buffer) {
    struct buffer section = {0};
    uint32_t previous = 0;
    encode_strings_and_frames(catalog, *mark, buffer);
    *mark = (struct definitions_mark){catalog->strings.count, catalog->frames.count};
    array_each (id, &catalog->changed_modules) put_module(catalog, *id, &previous, &section);
    close_section(SECTION_MODULES, &section, buffer);
    array_each (index, &catalog->changed_facts) put_fact(&catalog->facts.items[*index], &section);
    close_section(SECTION_FACTS, &section, buffer);
    catalog->changed_modules.count = catalog->changed_facts.count = 0;
}

void definitions_encode_all(const struct catalog *catalog, struct buffer *buffer) {
    struct buffer section = {0};
    uint32_t previous = 0;
    encode_strings_and_frames(catalog, (struct definitions_mark){0}, buffer);
    for (uint32_t id = 1; id < catalog->modules.count; id++) put_module(catalog, id, &previous, &section);
    close_section(SECTION_MODULES, &section, buffer);
    array_each (fact, &catalog->facts) put_fact(fact, &section);
    close_section(SECTION_FACTS, &section, buffer);
}

static bool decode_frame(struct slice *section, uint64_t id, struct catalog *catalog) {
    uint64_t distance = slice_number(section);
    struct frame frame = {.caller = distance ? (uint32_t)(id - distance) : 0};
    frame.file = (uint32_t)slice_number(section);
    frame.function = (uint32_t)slice_number(section);
    frame.line = (uint32_t)slice_number(section);
    return catalog_define_frame(catalog, id, frame);
}

static bool decode_module(struct slice *section, uint64_t *id, struct catalog *catalog) {
    *id += unzigzag(slice_number(section));
    uint64_t parent = slice_number(section);
    struct module_definition module = {.parent = parent ? (uint32_t)(*id - unzigzag(parent - 1)) : 0};
    module.name = (uint32_t)slice_number(section);
    module.class_name = (uint32_t)slice_number(section);
    module.flags = (uint32_t)slice_number(section);
    return catalog_define_module(catalog, *id, module);
}

static bool decode_section(uint64_t kind, struct slice *section, struct catalog *catalog) {
    uint64_t id = kind == SECTION_STRINGS || kind == SECTION_FRAMES ? slice_number(section) : 0;
    bool sound = true;
    while (sound && slice_left(section) && !section->failed) {
        if (kind == SECTION_STRINGS) {
            sound = catalog_define_string(catalog, id++, slice_text(section));
        } else if (kind == SECTION_FRAMES) {
            sound = decode_frame(section, id++, catalog);
        } else if (kind == SECTION_MODULES) {
            sound = decode_module(section, &id, catalog);
        } else if (kind == SECTION_FACTS) {
            const char *key = slice_text(section);
            catalog_set_fact(catalog, key, slice_text(section));
        } else {
            break;
        }
    }
    return sound && !section->failed;
}

bool definitions_decode(struct slice slice, struct catalog *catalog) {
    bool sound = true;
    while (sound && slice_left(&slice)) {
        uint64_t kind = slice_number(&slice);
        struct slice section = slice_take(&slice, slice_number(&slice));
        sound = !slice.failed && decode_section(kind, &section, catalog);
    }
    catalog->changed_modules.count = catalog->changed_facts.count = 0;
    return sound;
}
