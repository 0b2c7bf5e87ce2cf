/* The words of a run that must not leave the machine, and text with them taken out. */
#pragma once

#include "analyze/report/report.h"

enum secret_kind { SECRET_USER, SECRET_HOST, SECRET_ARGUMENT, SECRET_KIND_COUNT };

struct secret {
    char *text;
    enum secret_kind kind;
};

/* Zeroed is empty. */
struct secrets {
    ARRAY(struct secret) words; /* longest first */
    struct map known;
    uint64_t counts[SECRET_KIND_COUNT]; /* of different names and command lines */
};

/* From the processes' facts, and from the home folders in their stacks. */
void secrets_gather(struct secrets *secrets, const struct process_list *processes);
void secrets_clear(struct secrets *secrets);

/* The caller frees both. A name loses users and hosts; a sentence loses arguments and paths too. */
char *secrets_clean_name(const struct secrets *secrets, const char *name);
char *secrets_clean_sentence(const struct secrets *secrets, const char *sentence);
