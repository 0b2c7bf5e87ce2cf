#include "analyze/predict/pipeline/merge_names.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"

uint32_t translate_string(uint32_t string, void *translation) {
    const struct translation *own = translation;
    return string ? catalog_intern_string(own->merger->catalog, catalog_string(own->from, string)) : 0;
}

uint32_t translate_stack(struct translation *translation, uint32_t stack) {
    ARRAY(uint32_t) unknown = {0};
    for (; stack && !map_get(&translation->stacks, stack); stack = catalog_frame(translation->from, stack)->caller)
        *array_push(&unknown) = stack;
    uint32_t merged = (uint32_t)map_get(&translation->stacks, stack);
    while (unknown.count) {
        const struct frame *frame = catalog_frame(translation->from, stack = unknown.items[--unknown.count]);
        merged = catalog_intern_frame(translation->merger->catalog,
                                      (struct frame){merged, translate_string(frame->file, translation),
                                                     translate_string(frame->function, translation), frame->line});
        if (merged) map_put(&translation->stacks, stack, merged);
    }
    array_clear(&unknown);
    return merged;
}

static uint64_t place_key(const struct module_definition *module) {
    return (uint64_t)module->parent << 32 | (module->parent ? module->name : module->class_name);
}

static uint32_t translate_below(struct translation *translation, uint32_t id, unsigned depth) {
    if (!id || depth > LIMIT_NESTING || map_get(&translation->modules, id))
        return (uint32_t)map_get(&translation->modules, id);
    struct merger *merger = translation->merger;
    struct module_definition module = *catalog_module(translation->from, id);
    const char *name = catalog_string(translation->from, module.name);
    module.parent = translate_below(translation, module.parent, depth + 1);
    module.name = translate_string(module.name, translation);
    module.class_name = translate_string(module.class_name, translation);
    int64_t number = 1;
    bool numbered = text_to_integer(name, &number) && number >= 0 && number < LIMIT_MODULES;
    bool stays_apart = module.parent && (numbered || map_get(&translation->holds_parameters, id));
    for (unsigned next = numbered ? (unsigned)number + 1 : 2;
         stays_apart && map_get(&merger->modules, place_key(&module)) && next < LIMIT_MODULES; next++) {
        char *other = numbered ? text_format("%u", next) : text_format("%s_%u", name, next);
        module.name = catalog_intern_string(merger->catalog, other);
        free(other);
    }
    uint32_t merged = (uint32_t)map_get(&merger->modules, place_key(&module));
    if (!merged && (merged = catalog_add_module(merger->catalog, module)))
        map_put(&merger->modules, place_key(&module), merged);
    if (merged) map_put(&translation->modules, id, merged);
    return merged;
}

uint32_t translate_module(struct translation *translation, uint32_t module) {
    return translate_below(translation, module, 0);
}

void translation_clear(struct translation *translation) {
    map_clear(&translation->holds_parameters);
    map_clear(&translation->stacks);
    map_clear(&translation->modules);
}
