#include "analyze/export/public.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"
#include "formats/base/words.h"

#include <stdlib.h>

#define NO_LETTERS "0123456789 _.,:;+->?()[]"

static const char *const vocabularies[VOCABULARY_COUNT] = {
    [WORDS_NONE] = " ",
    [WORDS_OURS] = " before after pre post forward backward recompute all gather reduce scatter evaluate loss input"
                   " weight merge start end gpipe interleaved ZBVZeroBubble"
                   " InterleavedZeroBubble LoopedBFS DualPipeV exit signal unknown snapshot profiler requested wrapper"
                   " fully shard pt data worker ",
    [WORDS_SHAPE] = " float bfloat int uint qint quint complex bool bits fn fnuz fnu ",
    [WORDS_VERSION] = " rc dev post cu cpu rocm xpu ",
    [WORDS_DEVICE] = " NVIDIA Tesla Quadro GeForce TITAN Titan RTX GTX Ti SUPER Ada Generation Blackwell PRO Laptop GPU"
                     " Max with Design Server Workstation Edition SXM PCIE PCIe NVL HBM GB gb GH MIG Orin AMD Radeon"
                     " Instinct MI OAM RX XT XTX Graphics Intel Arc TM Data Center Stand in no ",
    [WORDS_ALLOCATOR] = " True False true false backend native cudaMallocAsync expandable segments max split size mb"
                        " non rounding large segment garbage collection threshold roundup power divisions release lock"
                        " on cudamalloc hipmalloc pinned use cuda hip host register num threads background reserve by"
                        " class free catch all round cached graph capture record stream reuse per process memory"
                        " fraction throw oom ",
    [WORDS_STATISTIC] = " rss vms npp pre post forward diff saved activation bytes allocated allocation allocations"
                        " active inactive split reserved requested segment segments all large small pool pools by"
                        " private current peak freed num alloc free retries oom ooms rejections sync streams device"
                        " max size oversize ",
    [WORDS_SETTING] = " true false all auto KiB MiB GiB TiB KB MB GB TB ",
};

bool public_has_only(const char *text, enum vocabulary vocabulary) {
    for (size_t length; *(text += strspn(text, NO_LETTERS)); text += length) {
        length = strcspn(text, NO_LETTERS);
        char *word = text_format("%.*s", (int)length, text);
        bool is_known = (length == 1 && vocabulary != WORDS_NONE) || word_is_among(word, vocabularies[vocabulary]);
        free(word);
        if (!is_known) return false;
    }
    return true;
}

char *public_version(const char *version) {
    const char *build = strchr(version, '+');
    bool is_public = public_has_only(version, WORDS_VERSION) && !(build && public_has_only(build, WORDS_NONE));
    size_t length = is_public ? strlen(version) : strspn(version, "0123456789.");
    return text_format("%.*s", (int)length, version);
}

/* A comma in brackets is part of a value. */
static size_t setting_length(const char *text) {
    size_t length = strcspn(text, ",[");
    if (text[length] == '[') length += strcspn(text + length, "]");
    return length + strcspn(text + length, ",");
}

char *public_allocator_settings(const char *settings) {
    struct buffer kept = {0};
    for (size_t length; *(settings += strspn(settings, ", ")); settings += length) {
        length = setting_length(settings);
        char *setting = text_format("%.*s", (int)length, settings);
        if (public_has_only(setting, WORDS_ALLOCATOR))
            buffer_print(&kept, "%s%.*s", kept.size ? "," : "", (int)length, settings);
        free(setting);
    }
    return buffer_text(&kept);
}
