#include "formats/import/places.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/base/words.h"

#include <stdio.h>

enum { MOST_MODULE_DEPTH = 64, MOST_CLOSURES = 64, PATH_TAIL = 256 };
#define SEVERAL_LINES UINT64_MAX

static bool has_cxx_scope(const char *function) {
    const char *scope = strstr(function, "::");
    return scope && scope[2] && scope[2] != ' ';
}

/* A frame with no debug information names its program, which cannot be told from a script by its ending. */
static bool is_native(const char *file, const char *function) {
    const char *name = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
    if (text_ends_with(file, ".py")) return false;
    return text_starts_with(name, "python") || has_cxx_scope(function) || word_is_among(function, " _start ?? ") ||
           text_starts_with(function, "_Py") || text_starts_with(function, "Py_") ||
           text_starts_with(function, "PyEval_") || file_is_native(file);
}

static uint8_t first_device_of(const char *file, const char *function) {
    if (text_starts_with(function, "c10::xpu::")) return DEVICE_FIRST_XPU;
    if (text_starts_with(function, "c10_npu::") || strstr(file, "/torch_npu/")) return DEVICE_FIRST_PRIVATE;
    return strstr(function, "mtia::") ? DEVICE_FIRST_MTIA : 0;
}

void stack_builder_add(struct stack_builder *builder, const char *file, const char *function, uint32_t line) {
    struct catalog *catalog = builder->catalog;
    if (!builder->first_device) builder->first_device = first_device_of(file, function);
    if (!is_native(file, function)) {
        uint32_t file_id = catalog_intern_string(catalog, file);
        builder->stack = catalog_intern_frame(
            catalog, (struct frame){builder->stack, file_id, catalog_intern_string(catalog, function), line});
        return;
    }
    builder->hints |= PLACE_HINT_NATIVE;
    if (text_starts_with(function, "torch::autograd::Engine::")) builder->hints |= PLACE_HINT_BACKWARD;
    if (text_starts_with(function, "torch::autograd::") && strstr(function, "::apply(")) builder->node = function;
    if (text_starts_with(function, "at::cuda::") && (strstr(function, "Workspace") || strstr(function, "BlasHandle")))
        builder->hints |= PLACE_HINT_WORKSPACE;
}

uint32_t stack_builder_finish(struct stack_builder *builder) {
    if (builder->stack || !(builder->hints & PLACE_HINT_BACKWARD)) return builder->stack;
    char name[128] = "backward";
    if (builder->node) {
        const char *end = strstr(builder->node, "::apply("), *start = end;
        while (start > builder->node && start[-1] != ':') start--;
        snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    }
    uint32_t file = catalog_intern_string(builder->catalog, PLACE_AUTOGRAD_FILE);
    return catalog_intern_frame(builder->catalog,
                                (struct frame){0, file, catalog_intern_string(builder->catalog, name)});
}

/* The end of a frame's path, from a slash and with forward slashes, and its function. */
struct site {
    char path[PATH_TAIL + 2];
    const char *function;
    uint32_t id, file, line;
    bool is_pytorch;
};

static void site_read(struct places *places, uint32_t id, struct site *site) {
    const struct catalog *catalog = places->files.catalog = places->catalog;
    const struct frame *frame = catalog_frame(catalog, id);
    const char *path = catalog_string(catalog, frame->file);
    size_t length = strlen(path), kept = MINIMUM(length, PATH_TAIL);
    site->path[0] = '/';
    memcpy(site->path + 1, path + length - kept, kept + 1);
    for (char *slash = site->path; (slash = strchr(slash, '\\'));) *slash = '/';
    site->function = catalog_string(catalog, frame->function);
    site->id = id;
    site->file = frame->file;
    site->line = frame->line;
    site->is_pytorch = file_classify(&places->files, frame->file) == FILE_TORCH;
}

static bool is_in(const struct site *site, const char *part) { return site->is_pytorch && strstr(site->path, part); }
/* For other libraries, which are often run from a checkout that cannot be told from the user's own. */
static bool is_under(const struct site *site, const char *folder) { return strstr(site->path, folder); }
static bool is_named(const struct site *site, const char *names) { return word_is_among(site->function, names); }

static bool calls_module(const struct site *site) {
    return is_in(site, "/torch/nn/modules/module.py") && is_named(site, " _call_impl ");
}

static bool may_have_parameters(const struct site *forward) {
    return !is_in(forward, "/torch/nn/modules/loss.py") && !is_in(forward, "/torch/nn/modules/activation.py") &&
           !is_under(forward, "/transforms/") && !is_under(forward, "/torchmetrics/");
}

static uint64_t function_key(const struct site *site) {
    return map_mix(site->file) + map_hash(site->function, strlen(site->function));
}

static bool shows_backward(const struct site *site, bool is_outermost) {
    if (is_in(site, PLACE_AUTOGRAD_FILE)) return true;
    if (is_in(site, "/torch/autograd/"))
        return is_named(site, " backward grad _engine_run_backward ") || (is_outermost && is_named(site, " apply "));
    return site->is_pytorch && is_named(site, " backward unpack_hook recompute_fn pre_backward post_backward "
                                              "_pre_backward _pre_backward_hook _post_backward_hook ");
}

static bool shows_step(const struct site *site) {
    return is_in(site, "/torch/optim/") && is_named(site, " wrapper step _use_grad _init_group ");
}

/* In the file of one of PyTorch's algorithms, as against those that wrap any optimizer's step. */
static bool is_in_algorithm(const struct site *site) {
    return is_in(site, "/torch/optim/") && !is_in(site, "/optimizer.py") && !is_in(site, "/lr_scheduler.py");
}

static bool shows_parameter(const struct site *site) {
    if (is_in(site, "/torch/nn/")) return is_named(site, " _apply __init__ materialize ");
    return (is_under(site, "/transformers/") || is_under(site, "/diffusers/") || is_under(site, "/accelerate/") ||
            is_under(site, "/peft/") || is_under(site, "/vllm/") || is_under(site, "/sglang/")) &&
           is_named(site, " from_pretrained from_config _from_config set_module_tensor_to_device load_model "
                          "_materialize_copy ");
}

/* The state of a walk from the outermost frame inwards. */
struct walk {
    struct place place;
    uint32_t call_site; /* the latest frame that is no wrapper */
    uint32_t line;      /* in the innermost module's `forward` */
    uint32_t depth;
    uint32_t caller; /* the latest frame but those of decorators that set a context, such as grad mode */
    bool calling, compiled;
    bool from_algorithm, from_dynamo; /* where `caller` is */
};

static uint32_t add_module(struct places *places, const struct walk *walk, const struct site *site, uint32_t line) {
    const char *stem = strrchr(site->path, '/') + 1;
    char name[96];
    snprintf(name, sizeof name, "%.*s@%u", (int)MINIMUM(strcspn(stem, "."), 64), stem, line);
    uint32_t text = catalog_intern_string(places->catalog, name), parent = walk->place.module;
    uint32_t module = catalog_add_module(places->catalog, (struct module_definition){parent, parent ? text : 0, text});
    if (module >= places->modules.count) array_resize(&places->modules, module + 1);
    places->modules.items[module] =
        (struct inferred_module){.stack = walk->call_site, .has_parameters = may_have_parameters(site)};
    return module;
}

/* A stack names no object, so a module is known by the file of its `forward` and by the line that called it. */
static void enter_module(struct places *places, struct walk *walk, const struct site *site) {
    uint32_t parent = walk->place.module, module;
    uint64_t at_line = (uint64_t)site->file << 32 | site->line;
    if (!parent && walk->place.phase == PLACE_BACKWARD) { /* a recomputation starts in the middle of the tree */
        module = (uint32_t)map_get(&places->modules_by_line, at_line);
    } else {
        const struct frame *caller = catalog_frame(places->catalog, walk->call_site);
        uint32_t call[] = {parent, site->file, parent ? walk->line : caller->line, parent ? 0 : caller->file};
        uint64_t key = map_hash(call, sizeof call);
        module = (uint32_t)map_get(&places->modules_by_call, key);
        if (!module && (module = add_module(places, walk, site, call[2])))
            map_put(&places->modules_by_call, key, module);
        if (module && !map_get(&places->modules_by_line, at_line)) map_put(&places->modules_by_line, at_line, module);
    }
    walk->calling = false;
    if (!module) return;
    if (!walk->depth++) {
        walk->place.root = module;
        walk->place.root_line = site->line;
    }
    walk->place.module = module;
    walk->line = site->line;
    if (walk->place.phase != PLACE_BACKWARD) walk->place.phase = PLACE_FORWARD;
    walk->place.category = CATEGORY_COUNT;
}

static void mark_compiled(struct places *places, struct walk *walk) {
    walk->compiled = true; /* Inductor adds the frames of the source that it replaced, which are no calls */
    if (!walk->place.module) return;
    struct module_definition definition = *catalog_module(places->catalog, walk->place.module);
    definition.flags |= MODULE_COMPILED;
    catalog_define_module(places->catalog, walk->place.module, definition);
}

/* Any function may be called `forward`. One that no module's call leads to must behave like a model's. */
static bool is_forward(const struct places *places, const struct walk *walk, const struct site *site) {
    if (!is_named(site, " forward ")) return false;
    if (walk->calling) return true;
    if (walk->depth) return false;
    if (is_in(site, "/torch/")) return is_in(site, "/torch/nn/modules/");
    return !walk->caller || walk->from_dynamo || map_get(&places->models, function_key(site)) == SEVERAL_LINES;
}

static void follow_modules(struct places *places, struct walk *walk, const struct site *site) {
    if (walk->compiled || walk->depth >= MOST_MODULE_DEPTH) return;
    if (is_in(site, "/torch/_inductor/") || is_in(site, "/torch/_functorch/_aot_autograd/") ||
        is_in(site, "/torch/_functorch/aot_autograd")) {
        if (!walk->place.module && walk->place.phase != PLACE_BACKWARD) enter_module(places, walk, site);
        mark_compiled(places, walk);
    } else if (calls_module(site)) {
        walk->calling = true;
    } else if (is_in(site, "/torch/autograd/function.py")) {
        if (!walk->place.module && !walk->calling) walk->compiled = walk->place.phase != PLACE_BACKWARD;
    } else if (is_forward(places, walk, site)) {
        enter_module(places, walk, site);
        walk->call_site = site->id;
    } else if (!site->is_pytorch && !walk->calling && !is_named(site, " __call__ ")) {
        walk->call_site = site->id;
    }
}

/* PyTorch's algorithms call no outside code but the closure, and the handlers of a tensor's subclass. */
static bool is_closure(const struct places *places, const struct walk *walk, const struct site *site) {
    if (walk->place.phase != PLACE_OPTIMIZER || site->is_pytorch) return false;
    return (walk->from_algorithm && !text_starts_with(site->function, "__torch_")) ||
           map_get(&places->closures, function_key(site));
}

static void follow(struct places *places, struct walk *walk, const struct site *site, bool is_outermost) {
    struct place *place = &walk->place;
    if (shows_backward(site, is_outermost)) {
        *walk = (struct walk){.place = {.phase = PLACE_BACKWARD, .category = CATEGORY_COUNT}};
        place->calls_backward = !is_outermost && is_in(site, "/torch/autograd/__init__.py");
    } else if (shows_step(site) && place->phase != PLACE_BACKWARD) {
        place->phase = PLACE_OPTIMIZER;
        place->closure_call = 0;
        if (is_named(site, " _init_group ")) place->category = CATEGORY_OPTIMIZER;
    } else if (is_closure(places, walk, site)) {
        place->phase = PLACE_OUTSIDE;
        place->closure_call = walk->caller;
    } else if (is_in(site, "/amp/grad_scaler.py") && is_named(site, " unscale_ ")) {
        place->unscales = true;
    } else if (is_named(site, " zero_grad ") && site->is_pytorch) {
        place->clears_gradients = true;
    } else if (place->phase == PLACE_OUTSIDE && shows_parameter(site)) {
        place->category = CATEGORY_PARAMETER;
    }
    if (places->infers_modules) follow_modules(places, walk, site);
    if (is_in(site, "contextlib.py") || is_in(site, "/torch/autograd/grad_mode.py")) return;
    walk->caller = site->id;
    walk->from_algorithm = is_in_algorithm(site);
    walk->from_dynamo = is_in(site, "/torch/_dynamo/");
}

static struct place describe(struct places *places, uint32_t stack) {
    ARRAY(uint32_t) frames = {0};
    for (; stack && frames.count < LIMIT_STACK_DEPTH; stack = catalog_frame(places->catalog, stack)->caller)
        *array_push(&frames) = stack;
    struct walk walk = {.place = {.phase = PLACE_OUTSIDE, .category = CATEGORY_COUNT}};
    bool constructs = false;
    unsigned constructors = 0;
    for (size_t i = frames.count; i--;) {
        struct site site;
        site_read(places, frames.items[i], &site);
        follow(places, &walk, &site, i + 1 == frames.count);
        if (site.is_pytorch) continue;
        constructs = is_named(&site, " __init__ create_weights ") && map_get(&places->module_files, site.file);
        constructors += constructs;
    }
    if (constructs && walk.place.phase == PLACE_OUTSIDE) {
        walk.place.may_be_data = constructors == 1 && walk.place.category != CATEGORY_PARAMETER;
        walk.place.category = CATEGORY_PARAMETER;
    }
    array_clear(&frames);
    return walk.place;
}

static bool read_caller(struct places *places, struct site *site) {
    uint32_t caller = catalog_frame(places->catalog, site->id)->caller;
    if (caller) site_read(places, caller, site);
    return caller;
}

/* Under the step of an optimizer that is not PyTorch's, the function that leads to a module's call is its closure. */
static void learn_closure(struct places *places, struct site site) {
    uint64_t outermost = 0, next = 0;
    for (size_t depth = 0; depth < LIMIT_STACK_DEPTH && read_caller(places, &site); depth++) {
        if (calls_module(&site)) return;
        if (shows_step(&site)) {
            /* Stacks that were described before this was known are described again. */
            if (next && !is_in_algorithm(&site) && !map_put(&places->closures, next, 1) &&
                places->closures.count < MOST_CLOSURES)
                array_each (known, &places->known) known->phase = PLACE_UNKNOWN;
            return;
        }
        if (site.is_pytorch) continue;
        next = outermost;
        outermost = function_key(&site);
    }
}

/* A function that calls modules from several lines works as a model does. */
static void learn_model(struct places *places, struct site site) {
    if (!may_have_parameters(&site) || !read_caller(places, &site) || !calls_module(&site)) return;
    for (size_t depth = 0; site.is_pytorch && !is_named(&site, " forward "); depth++)
        if (depth == MOST_MODULE_DEPTH || !read_caller(places, &site)) return;
    uint64_t line = (uint64_t)site.line + 1, known = map_get(&places->models, function_key(&site));
    map_put(&places->models, function_key(&site), !known || known == line ? line : SEVERAL_LINES);
}

/* Catches up with the catalog. A file that has a `forward` defines modules, so its constructors make parameters. */
static void learn_frames(struct places *places) {
    const struct catalog *catalog = places->catalog;
    for (size_t id = places->known.count; id < catalog->frames.count; id++) {
        const char *function = catalog_string(catalog, catalog->frames.items[id].function);
        if (!word_is_among(function, " forward _call_impl ")) continue;
        struct site site;
        site_read(places, (uint32_t)id, &site);
        if (calls_module(&site)) learn_closure(places, site);
        if (!is_named(&site, " forward ")) continue;
        map_put(&places->module_files, site.file, 1);
        learn_model(places, site);
    }
    array_resize(&places->known, catalog->frames.count);
}

struct place places_find(struct places *places, uint32_t stack) {
    if (!stack || stack >= places->catalog->frames.count) return PLACE_NOWHERE;
    if (stack >= places->known.count) learn_frames(places);
    if (!places->known.items[stack].phase) places->known.items[stack] = describe(places, stack);
    return places->known.items[stack];
}

void places_clear(struct places *places) {
    file_classifier_clear(&places->files);
    array_clear(&places->known);
    array_clear(&places->modules);
    map_clear(&places->modules_by_call);
    map_clear(&places->modules_by_line);
    map_clear(&places->module_files);
    map_clear(&places->closures);
    map_clear(&places->models);
}
