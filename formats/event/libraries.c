#include "formats/event/libraries.h"

#include "formats/base/text.h"
#include "formats/base/words.h"
#include "formats/event/facts.h"

#include <stdio.h>

#define SLASHES "/\\"

enum { MOST_FOLDER_BYTES = 8192, INDUCTOR_HASH_LENGTH = 52 };

/* Names that a project might give a package of its own, such as `datasets` or `evaluate`, do not belong here. */
static const char known_libraries[] =
    " torch memcap functorch torchvision torchaudio torchao torchmetrics torchrec torchtune torchtitan torchdata"
    " torch_geometric tensordict torchrl transformers diffusers accelerate peft trl timm tokenizers safetensors"
    " huggingface_hub sentence_transformers lightning pytorch_lightning lightning_fabric lightning_utilities"
    " finetuning_scheduler deepspeed megatron fairscale apex transformer_engine vllm sglang flash_attn xformers triton"
    " bitsandbytes liger_kernel unsloth einops numpy scipy pandas sklearn PIL tqdm hydra omegaconf wandb optuna"
    " IPython ipykernel tornado traitlets _pytest pluggy ";

/* Those parts of it that are seen in a job's stacks. */
static const char standard_modules[] =
    " asyncio bdb cProfile codecs collections concurrent contextlib copy dataclasses functools http importlib inspect"
    " json logging multiprocessing pdb pickle queue runpy socketserver subprocess threading timeit typing unittest"
    " weakref zipimport ";

/* The profiler leaves out the standard library's folder. No project could have its own file by one of these names. */
static const char bare_standard_files[] = " contextlib.py runpy.py threading.py ";

/* Files by which a checkout of PyTorch is known, wherever it is. */
static const char *const torch_landmarks[] = {"torch/nn/modules/module.py", "torch/autograd/__init__.py",
                                              "torch/optim/optimizer.py", "torch/nn/functional.py", "torch/_tensor.py"};

static bool is_slash(char letter) { return letter == '/' || letter == '\\'; }

static const char *next_part(const char *part) {
    part += strcspn(part, SLASHES);
    return *part ? part + 1 : NULL;
}

static const char *last_part(const char *path, size_t length) {
    while (length && !is_slash(path[length - 1])) length--;
    return path + length;
}

/* Whether the text, up to one of `ends`, is in the list. */
static bool starts_with_one_of(const char *text, const char *ends, const char *list) {
    char word[32];
    size_t length = strcspn(text, ends);
    snprintf(word, sizeof word, "%.*s", (int)MINIMUM(length, sizeof word), text);
    return word_is_among(word, list);
}

static bool part_is_among(const char *part, const char *list) { return starts_with_one_of(part, SLASHES, list); }
static bool is_standard_module(const char *part) { return starts_with_one_of(part, SLASHES ".>", standard_modules); }

static bool is_same_path(const char *path, const char *other) {
    while (*path && (*path == *other || (is_slash(*path) && is_slash(*other)))) path++, other++;
    return *path == *other;
}

static bool is_python_folder(const char *part) {
    return text_starts_with(part, "python3") && (part[7] == '.' || is_slash(part[7]));
}

size_t library_folder_length(const char *path) {
    if (word_is_among(path, bare_standard_files)) return strlen(path);
    if (next_part(path) && part_is_among(path, known_libraries)) return strcspn(path, SLASHES);
    for (const char *part = path, *next; (next = next_part(part)); part = next) {
        if (part_is_among(part, " lib lib64 ") && is_python_folder(next) && next_part(next))
            return (size_t)(next_part(next) - 1 - path);
        if (part_is_among(part, " Lib lib ") && next[-1] == '\\' && is_standard_module(next))
            return (size_t)(next - 1 - path);
        for (size_t i = 0; i < COUNT_OF(torch_landmarks); i++)
            if (is_same_path(part, torch_landmarks[i])) return (size_t)(next - 1 - path);
    }
    return 0;
}

/* `setup.py install` puts a package into a folder such as torch-1.13.0-py3.8.egg. */
static const char *past_egg(const char *part) {
    const char *next = next_part(part);
    return next && next - part > 5 && text_starts_with(next - 5, ".egg") ? next : part;
}

static struct file_origin in_packages(const char *inside) {
    enum file_kind kind = part_is_among(inside, " torch memcap ") ? FILE_TORCH : FILE_LIBRARY;
    return (struct file_origin){kind, HOME_PACKAGES, inside, part_is_among(inside, known_libraries)};
}

static struct file_origin in_standard_library(const char *inside) {
    enum file_kind kind = !strcmp(inside, "contextlib.py") ? FILE_TORCH : FILE_LIBRARY;
    return (struct file_origin){kind, HOME_STANDARD, inside, is_standard_module(inside)};
}

/* A folder is one library's own, the standard library's, or one that holds packages. */
static struct file_origin in_folder(const char *path, size_t length) {
    const char *name = last_part(path, length);
    if (!path[length]) return in_standard_library(name);
    if (part_is_among(name, known_libraries)) return in_packages(name);
    bool is_standard = is_python_folder(name) || part_is_among(name, " Lib lib ");
    return (is_standard ? in_standard_library : in_packages)(path + length + 1);
}

static size_t longest_folder_over(const char *path, const char *folders) {
    size_t longest = 0;
    for (size_t length; *folders; folders += length + (folders[length] != 0)) {
        length = strcspn(folders, "\n");
        if (length > longest && !strncmp(path, folders, length) && (!path[length] || is_slash(path[length])))
            longest = length;
    }
    return longest;
}

/* Inductor writes CACHE/bc/abcdef....py. Its default cache is torchinductor_USER, and any other is told by the hash. */
static bool is_in_inductor_cache(const char *path, const char *name) {
    if (name == path) return false;
    const char *folder = last_part(path, (size_t)(name - 1 - path));
    if (text_starts_with(folder, "torchinductor_cache/")) return true; /* as `share` writes it */
    if (name - folder != 3 || folder == path) return false;
    return text_starts_with(last_part(path, (size_t)(folder - 1 - path)), "torchinductor_") ||
           (strcspn(name, ".") == INDUCTOR_HASH_LENGTH && !strncmp(folder, name + 1, 2));
}

bool file_is_native(const char *path) {
    const char *ending = strrchr(path, '.');
    if (text_ends_with(path, ".py")) return false;
    return !*path || text_ends_with(path, "??") || strstr(path, ".so.") || strstr(path, "/include/c++/") ||
           (ending &&
            word_is_among(ending, " .c .cc .cpp .cxx .cu .cuh .h .hh .hpp .hip .inl .tcc .S .s .o .so .dll .pyd "));
}

struct file_origin file_origin_of(const char *path, const char *library_folders) {
    const char *name = last_part(path, strlen(path));
    if (file_is_native(path)) return (struct file_origin){FILE_NATIVE, HOME_NONE, name};
    if (text_starts_with(path, "<frozen "))
        return (struct file_origin){FILE_TORCH, HOME_IMAGINARY, path, is_standard_module(path + strlen("<frozen "))};
    if (text_starts_with(path, "<eval_with_key")) return (struct file_origin){FILE_TORCH, HOME_IMAGINARY, path};
    if (is_in_inductor_cache(path, name)) return (struct file_origin){FILE_TORCH, HOME_INDUCTOR, name};
    /* The outermost, since a package may carry others inside it. */
    for (const char *part = path, *next; (next = next_part(part)); part = next)
        if (part_is_among(part, " site-packages dist-packages ")) return in_packages(past_egg(next));
    size_t length = longest_folder_over(path, library_folders);
    return length ? in_folder(path, length) : (struct file_origin){FILE_USER, HOME_NONE, name};
}

/* Takes in the frames that are new. A folder that one of them shows may hold files that were taken for the user's. */
static void catch_up(struct file_classifier *classifier) {
    const struct catalog *catalog = classifier->catalog;
    const char *recorded = catalog_fact(catalog, FACT_LIBRARY_PATHS);
    struct buffer *folders = &classifier->folders;
    if (recorded && !catalog_fact(catalog, FACT_ORIGIN)) {
        if (!folders->size) buffer_print(folders, "%s", recorded);
        classifier->frame_count = catalog->frames.count;
    }
    for (; classifier->frame_count < catalog->frames.count; classifier->frame_count++) {
        uint32_t file = catalog->frames.items[classifier->frame_count].file;
        if (map_put(&classifier->seen, file, 1) || folders->size > MOST_FOLDER_BYTES) continue;
        const char *path = catalog_string(catalog, file);
        size_t length = library_folder_length(path);
        if (length <= longest_folder_over(path, buffer_text(folders))) continue;
        buffer_print(folders, "%.*s\n", (int)length, path);
        map_empty(&classifier->kinds);
    }
}

enum file_kind file_classify(struct file_classifier *classifier, uint32_t file) {
    if (classifier->frame_count < classifier->catalog->frames.count) catch_up(classifier);
    uint64_t known = map_get(&classifier->kinds, file);
    if (known) return (enum file_kind)(known - 1);
    enum file_kind kind =
        file_origin_of(catalog_string(classifier->catalog, file), buffer_text(&classifier->folders)).kind;
    map_put(&classifier->kinds, file, kind + 1);
    return kind;
}

void file_classifier_clear(struct file_classifier *classifier) {
    buffer_clear(&classifier->folders);
    map_clear(&classifier->seen);
    map_clear(&classifier->kinds);
}

char *library_folders_of(const struct catalog *catalog) {
    struct file_classifier classifier = {catalog};
    catch_up(&classifier);
    map_clear(&classifier.seen);
    return buffer_text(&classifier.folders);
}
