/* The files that a configuration asks for, under finetuning-scheduler's names. */
#pragma once

#include "analyze/commands/stats_calls.h"

struct written_files {
    ARRAY(char *) paths; /* the caller frees them */
};

/* Makes `folder` if there is a file to put in it. Each file appears whole or not at all, and replaces nothing. */
bool files_write(const struct request *request, const struct profile *profile, const char *folder,
                 struct written_files *written, struct error *error);

/* The entries, keyed "RANK.FUNCTION.N.start" and ".end". */
bool entries_exist(const struct profile *profile);
void entries_write_yaml(const struct profile *profile, FILE *stream);
void entries_write_pickle(const struct profile *profile, FILE *stream);
