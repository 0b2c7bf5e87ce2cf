#include "analyze/export/aliases.h"

#include "formats/base/words.h"

#include <ctype.h>
#include <stdio.h>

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
        " AttributeError OSError FileNotFoundError ImportError ModuleNotFoundError NameError NotImplementedError"
        " KeyboardInterrupt SystemExit ",
    [ALIAS_ATTRIBUTE] =
        " module _orig_mod _fsdp_wrapped_module _checkpoint_wrapped_module _forward_module _flat_param weight bias"
        " grad running_mean running_var num_batches_tracked exp_avg exp_avg_sq max_exp_avg_sq momentum_buffer step"
        " DDP bucket cuBLAS cuBLASLt ",
};

static const char *const stems[ALIAS_KIND_COUNT] = {"file", "function", "Class", "part", "span", "node"};

void aliases_clear(struct aliases *aliases) {
    catalog_clear(&aliases->texts);
    map_clear(&aliases->numbers);
    for (size_t kind = 0; kind < ALIAS_KIND_COUNT; kind++) map_clear(&aliases->given[kind]);
}

/* The number that the text starts with, written as Python writes it and followed by one of `ends` or nothing; or
 * UINT64_MAX. */
static uint64_t leading_number(const char *text, const char *ends) {
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && (*text != '0' || end == text + 1) && strchr(ends, *end) ? number
                                                                                                    : UINT64_MAX;
}

void aliases_learn_indexes(struct aliases *aliases, const struct catalog *catalog) {
    for (size_t id = 1; id < catalog->strings.count; id++) {
        uint64_t number = leading_number(catalog_string(catalog, id), " .");
        if (number != UINT64_MAX) map_put(&aliases->numbers, number + 1, 1);
    }
    while (map_get(&aliases->numbers, aliases->index_count + 1)) aliases->index_count++;
}

const char *aliases_of(struct aliases *aliases, enum alias_kind kind, const char *name) {
    bool is_index = kind == ALIAS_ATTRIBUTE && leading_number(name, "") < aliases->index_count;
    if (!*name || is_index || (common_names[kind] && word_is_among(name, common_names[kind]))) return name;
    uint32_t id = catalog_intern_string(&aliases->texts, name);
    uint64_t alias = map_get(&aliases->given[kind], id);
    if (!alias) {
        char text[40];
        snprintf(text, sizeof text, "%s%zu", stems[kind], aliases->given[kind].count + 1);
        if ((alias = catalog_intern_string(&aliases->texts, text))) map_put(&aliases->given[kind], id, alias);
    }
    return catalog_string(&aliases->texts, alias);
}
