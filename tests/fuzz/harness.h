/* What the fuzz targets share. */
#pragma once

#include "formats/base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The one file in memory that each input is put in, emptied; and its name. */
int harness_empty_file(void);
const char *harness_path(void);
/* Puts `start` and then the bytes in that file. */
void harness_fill_file(const char *start, const uint8_t *bytes, size_t size);
/* Opens that file as memreport would, and renders the summary and one more report, chosen by `choice`. */
void harness_report(size_t choice);
