#include "formats/config/yaml.h"

#include "formats/base/buffer.h"
#include "formats/base/file.h"
#include "formats/base/limits.h"
#include "formats/base/map.h"
#include "formats/base/text.h"

#include <errno.h>
#include <yaml.h>

#define CORE_TAG "tag:yaml.org,2002:"

/* A list or a mapping whose end has not come yet. */
struct open_value {
    struct yaml_value *value;
    const struct yaml_value *key; /* that awaits its value */
    char *anchor;
    bool is_set;
};

struct anchor {
    char *name;
    const struct yaml_value *value;
};

struct builder {
    struct yaml_tree *tree;
    bool numbered;
    ARRAY(struct open_value) open;
    ARRAY(struct anchor) anchors;
    struct map anchor_index; /* from a name's hash to its index, plus 1 */
    size_t merged;
    struct error *error;
};

bool yaml_fail(const struct yaml_value *value, struct error *error, const char *format, ...) {
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&message, format, arguments);
    va_end(arguments);
    error_set(error, "%s", buffer_text(&message));
    buffer_clear(&message);
    if (!value->source) return false;
    if (!value->line) return error_prefix(error, "%s", value->source);
    return error_prefix(error, "%s:%u", value->source, value->line);
}

static struct yaml_value *add_value(struct builder *builder, enum yaml_kind kind, size_t line, const char *text) {
    struct yaml_value *value = memory_zeroed(1, sizeof *value);
    *value = (struct yaml_value){kind, builder->tree->source, builder->numbered ? line + 1 : 0, memory_string(text)};
    *array_push(&builder->tree->values) = value;
    return value;
}

static uint64_t text_key(const char *text) { return map_hash(text, strlen(text)); }

static void set_anchor(struct builder *builder, const char *name, const struct yaml_value *value) {
    if (!name) return;
    *array_push(&builder->anchors) = (struct anchor){memory_string(name), value};
    map_put(&builder->anchor_index, text_key(name), builder->anchors.count);
}

static const struct yaml_value *find_anchor(const struct builder *builder, const char *name) {
    for (size_t i = map_get(&builder->anchor_index, text_key(name)); i--;)
        if (!strcmp(builder->anchors.items[i].name, name)) return builder->anchors.items[i].value;
    return NULL;
}

static bool attach(struct builder *builder, const struct yaml_value *value) {
    if (!builder->open.count) {
        const struct yaml_value **root = &builder->tree->root;
        if (*root && (*root)->kind != YAML_NULL && value->kind != YAML_NULL)
            return yaml_fail(value, builder->error, "a second document starts here; remove the '---' above it");
        if (!*root || (*root)->kind == YAML_NULL) *root = value;
        return true;
    }
    struct open_value *parent = array_last(&builder->open);
    if (parent->value->kind == YAML_LIST) {
        *array_push(&parent->value->items) = value;
    } else if (parent->key) {
        *array_push(&parent->value->entries) = (struct yaml_entry){parent->key, value};
        parent->key = NULL;
    } else {
        parent->key = value;
    }
    return true;
}

static bool is_own_tag(const char *tag) {
    return !tag || !strcmp(tag, "!") || (text_starts_with(tag, CORE_TAG) && !strstr(tag, "python/object"));
}

static bool take_scalar(struct builder *builder, const yaml_event_t *event) {
    const char *text = (const char *)event->data.scalar.value, *tag = (const char *)event->data.scalar.tag;
    bool plain = !tag && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool is_null =
        plain ? !*text || !strcmp(text, "~") || !strcasecmp(text, "null") : tag && text_ends_with(tag, ":null");
    /* PyYAML saves a function as its dotted path, in the tag. */
    if (tag && text_starts_with(tag, CORE_TAG "python/name:")) text = strrchr(tag, ':') + 1;
    struct yaml_value *value =
        add_value(builder, is_null ? YAML_NULL : YAML_SCALAR, event->start_mark.line, is_null ? "" : text);
    if (!is_own_tag(tag)) value->tag = memory_string(tag);
    if (memchr(event->data.scalar.value, 0, event->data.scalar.length) && !value->tag)
        value->tag = memory_string("!!binary");
    set_anchor(builder, (const char *)event->data.scalar.anchor, value);
    return attach(builder, value);
}

static bool take_alias(struct builder *builder, const yaml_event_t *event) {
    const char *name = (const char *)event->data.alias.anchor;
    const struct yaml_value *value = find_anchor(builder, name);
    if (value) return attach(builder, value);
    /* Saved Python objects can hold themselves. Cutting the loop keeps every walk finite. */
    struct yaml_value *stub = add_value(builder, YAML_SCALAR, event->start_mark.line, "");
    stub->tag = text_format("*%s", name);
    array_each (open, &builder->open) {
        if (open->anchor && !strcmp(open->anchor, name)) return attach(builder, stub);
    }
    return yaml_fail(stub, builder->error, "'*%s' refers to no anchor above it; quote it if it is a text", name);
}

static bool open_collection(struct builder *builder, enum yaml_kind kind, size_t line, const yaml_char_t *anchor,
                            const yaml_char_t *tag) {
    struct yaml_value *value = add_value(builder, kind, line, "");
    if (builder->open.count >= LIMIT_NESTING)
        return yaml_fail(value, builder->error, "nested more than %d deep", LIMIT_NESTING);
    if (!is_own_tag((const char *)tag)) value->tag = memory_string((const char *)tag);
    *array_push(&builder->open) = (struct open_value){value, NULL, anchor ? memory_string((const char *)anchor) : NULL,
                                                      tag && !strcmp((const char *)tag, CORE_TAG "set")};
    return true;
}

static bool merge_from(struct builder *builder, struct yaml_value *mapping, const struct yaml_value *other,
                       struct map *seen) {
    if (other->kind != YAML_MAPPING)
        return yaml_fail(mapping, builder->error, "'<<' takes a mapping, or a list of them, such as '<<: *defaults'");
    builder->merged += other->entries.count + 1;
    if (builder->merged > YAML_MOST_VALUES)
        return yaml_fail(mapping, builder->error, "'<<' brings in more than %d keys in all", YAML_MOST_VALUES);
    size_t before = mapping->entries.count;
    array_each (entry, &other->entries) {
        uint64_t earlier = map_get(seen, text_key(entry->key->text));
        /* A key that `other` has twice stays so, for yaml_check_keys() to find. */
        if (earlier && earlier <= before && !strcmp(mapping->entries.items[earlier - 1].key->text, entry->key->text))
            continue;
        *array_push(&mapping->entries) = *entry;
        map_put(seen, text_key(entry->key->text), mapping->entries.count);
    }
    return true;
}

static bool resolve_merges(struct builder *builder, struct yaml_value *mapping) {
    ARRAY(const struct yaml_value *) merges = {0};
    size_t kept = 0;
    array_each (entry, &mapping->entries) {
        if (strcmp(entry->key->text, "<<") != 0)
            mapping->entries.items[kept++] = *entry;
        else
            *array_push(&merges) = entry->value;
    }
    mapping->entries.count = kept;
    struct map seen = {0};
    for (size_t i = 0; merges.count && i < kept; i++)
        map_put(&seen, text_key(mapping->entries.items[i].key->text), i + 1);
    bool merged = true;
    array_each (merge, &merges) {
        if ((*merge)->kind != YAML_LIST) merged = merged && merge_from(builder, mapping, *merge, &seen);
        array_each (item, &(*merge)->items) merged = merged && merge_from(builder, mapping, *item, &seen);
    }
    map_clear(&seen);
    array_clear(&merges);
    return merged;
}

static bool close_collection(struct builder *builder) {
    struct open_value closed = builder->open.items[--builder->open.count];
    set_anchor(builder, closed.anchor, closed.value);
    free(closed.anchor);
    if (!resolve_merges(builder, closed.value)) return false;
    if (closed.is_set) {
        array_each (entry, &closed.value->entries) *array_push(&closed.value->items) = entry->key;
        array_clear(&closed.value->entries);
        closed.value->kind = YAML_LIST;
    }
    return attach(builder, closed.value);
}

static bool take_event(struct builder *builder, const yaml_event_t *event) {
    if (builder->tree->values.count > YAML_MOST_VALUES)
        return yaml_fail(*array_last(&builder->tree->values), builder->error, "more than %d values", YAML_MOST_VALUES);
    switch (event->type) {
    case YAML_SCALAR_EVENT: return take_scalar(builder, event);
    case YAML_ALIAS_EVENT: return take_alias(builder, event);
    case YAML_SEQUENCE_START_EVENT:
        return open_collection(builder, YAML_LIST, event->start_mark.line, event->data.sequence_start.anchor,
                               event->data.sequence_start.tag);
    case YAML_MAPPING_START_EVENT:
        return open_collection(builder, YAML_MAPPING, event->start_mark.line, event->data.mapping_start.anchor,
                               event->data.mapping_start.tag);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT: return close_collection(builder);
    default: return true;
    }
}

/* What pasting from a page or a chat leaves behind, where libyaml's own words would not show it; or NULL. */
static const char *likely_slip(const yaml_parser_t *parser, const uint8_t *bytes, size_t size) {
    int stop = parser->buffer.pointer ? *parser->buffer.pointer : 0;
    if (stop == '\t') return "a tab; indent with spaces";
    if (stop == '`') return "a backtick; remove Markdown's ``` lines";
    if (memmem(bytes, size, ":\u00a0", 3) || memmem(bytes, size, "\n\u00a0", 3))
        return "there is a no-break space (U+00A0) on or above this line; type an ordinary one";
    return NULL;
}

static bool explain_problem(struct builder *builder, const yaml_parser_t *parser, const uint8_t *bytes, size_t size) {
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 0;
        for (size_t i = 0; i < MINIMUM(parser->problem_offset, size); i++) line += bytes[i] == '\n';
        return yaml_fail(add_value(builder, YAML_NULL, line, ""), builder->error,
                         "not text that YAML allows (%s); save the file as UTF-8", problem);
    }
    struct yaml_value *place = add_value(builder, YAML_NULL, parser->problem_mark.line, "");
    const char *slip = likely_slip(parser, bytes, size);
    if (slip) return yaml_fail(place, builder->error, "not valid YAML: %s", slip);
    if (!builder->numbered || !parser->context || parser->context_mark.line == parser->problem_mark.line)
        return yaml_fail(place, builder->error, "not valid YAML: %s", problem);
    return yaml_fail(place, builder->error, "not valid YAML: %s, %s from line %zu", problem, parser->context,
                     parser->context_mark.line + 1);
}

bool yaml_tree_parse(struct yaml_tree *tree, const char *source, bool numbered, const void *bytes, size_t size,
                     struct error *error) {
    const uint8_t *start = size ? bytes : (const void *)"";
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return error_set(error, "out of memory");
    yaml_parser_set_input_string(&parser, start, size);
    if (size >= 2 && !start[0] != !start[1]) /* UTF-16 that lacks a BOM */
        yaml_parser_set_encoding(&parser, start[0] ? YAML_UTF16LE_ENCODING : YAML_UTF16BE_ENCODING);
    tree->source = memory_string(source);
    struct builder builder = {tree, numbered, .error = error};
    bool parsed = true;
    for (bool ended = false; parsed && !ended;) {
        yaml_event_t event;
        parsed = yaml_parser_parse(&parser, &event) ? take_event(&builder, &event)
                                                    : explain_problem(&builder, &parser, start, size);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    if (!tree->root) tree->root = add_value(&builder, YAML_NULL, 0, "");
    array_each (open, &builder.open) free(open->anchor);
    array_each (anchor, &builder.anchors) free(anchor->name);
    array_clear(&builder.open);
    array_clear(&builder.anchors);
    map_clear(&builder.anchor_index);
    yaml_parser_delete(&parser);
    return parsed;
}

bool yaml_tree_load(struct yaml_tree *tree, const char *path, struct error *error) {
    FILE *file = fopen(path, "re");
    if (!file) return error_set(error, "cannot read %s: %s", path, strerror(errno));
    file_note_input(fileno(file));
    struct buffer text = {0};
    while (text.size <= YAML_MOST_BYTES && !feof(file) && !ferror(file))
        text.size += fread(buffer_room(&text, BUFSIZ), 1, BUFSIZ, file);
    bool loaded;
    if (ferror(file))
        loaded = error_set(error, "cannot read %s: %s", path, strerror(errno));
    else if (text.size > YAML_MOST_BYTES)
        loaded = error_set(error, "%s: over %d MiB, which is too large for settings", path, YAML_MOST_BYTES >> 20);
    else
        loaded = yaml_tree_parse(tree, path, true, text.bytes, text.size, error);
    fclose(file);
    buffer_clear(&text);
    return loaded;
}

void yaml_tree_clear(struct yaml_tree *tree) {
    array_each (value, &tree->values) {
        free((*value)->text);
        free((*value)->tag);
        array_clear(&(*value)->items);
        array_clear(&(*value)->entries);
        free(*value);
    }
    array_clear(&tree->values);
    free(tree->source);
    *tree = (struct yaml_tree){0};
}
