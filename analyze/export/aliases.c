#include "analyze/export/aliases.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"
#include "formats/import/words.h"

#include <stdio.h>

#define DIGITS "0123456789"
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

/* These give nothing away, and reports rely on some of them: the wrappers' above all. */
static const char *const common_names[ALIAS_KIND_COUNT] = {
    [ALIAS_FUNCTION] = " <module> <lambda> <listcomp> <dictcomp> <genexpr> __init__ __call__ forward backward step ",
    [ALIAS_CLASS] =
        " Module Sequential ModuleList ModuleDict ParameterList Identity Linear Embedding Dropout Flatten Conv1d Conv2d"
        " Conv3d ConvTranspose2d BatchNorm1d BatchNorm2d BatchNorm3d LayerNorm GroupNorm RMSNorm ReLU GELU SiLU Tanh"
        " Sigmoid Softmax MaxPool2d AvgPool2d AdaptiveAvgPool2d LSTM GRU MultiheadAttention TransformerEncoder"
        " TransformerEncoderLayer TransformerDecoder TransformerDecoderLayer CrossEntropyLoss MSELoss DataParallel"
        " DistributedDataParallel FullyShardedDataParallel OptimizedModule CheckpointWrapper _FabricModule"
        " SGD Adam AdamW Adagrad Adadelta Adafactor Adamax NAdam RAdam RMSprop LBFGS Muon"
        " OutOfMemoryError MemoryError RuntimeError ValueError TypeError KeyError IndexError AssertionError"
        " AttributeError OSError KeyboardInterrupt SystemExit ",
    [ALIAS_ATTRIBUTE] =
        " module _orig_mod _fsdp_wrapped_module _checkpoint_wrapped_module _forward_module _flat_param weight bias"
        " grad running_mean running_var num_batches_tracked exp_avg exp_avg_sq max_exp_avg_sq momentum_buffer step ",
};

static const char *const stems[ALIAS_KIND_COUNT] = {"file", "function", "Class", "part", "span", "node"};

void aliases_clear(struct aliases *aliases) {
    catalog_clear(&aliases->texts);
    for (size_t kind = 0; kind < ALIAS_KIND_COUNT; kind++) map_clear(&aliases->given[kind]);
}

const char *aliases_of(struct aliases *aliases, enum alias_kind kind, const char *name) {
    bool is_index = !name[strspn(name, DIGITS)] && (kind == ALIAS_ATTRIBUTE || !*name);
    if (is_index || (common_names[kind] && word_is_among(name, common_names[kind]))) return name;
    uint32_t id = catalog_intern_string(&aliases->texts, name);
    uint64_t alias = map_get(&aliases->given[kind], id);
    if (!alias) {
        char text[40];
        snprintf(text, sizeof text, "%s%zu%s", stems[kind], aliases->given[kind].count + 1,
                 kind == ALIAS_FILE ? ".py" : "");
        if ((alias = catalog_intern_string(&aliases->texts, text))) map_put(&aliases->given[kind], id, alias);
    }
    return catalog_string(&aliases->texts, alias);
}

char *aliases_apply(struct aliases *aliases, const char *text) {
    struct buffer result = {0};
    for (size_t length; *text; text += length) {
        length = MAXIMUM(strspn(text, WORD_LETTERS), 1);
        char *word = text_format("%.*s", (int)length, text);
        uint64_t id = catalog_intern_string(&aliases->texts, word), alias = 0;
        for (size_t kind = 0; kind < ALIAS_KIND_COUNT && !alias; kind++) alias = map_get(&aliases->given[kind], id);
        buffer_print(&result, "%s", alias ? catalog_string(&aliases->texts, alias) : word);
        free(word);
    }
    return buffer_text(&result);
}
