#include "tests/fuzz/harness.h"

/* The input is what follows a pickle's first two bytes, so that every one reaches the reader. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    harness_fill_file("\x80\x04", bytes, size);
    harness_report(size);
    return 0;
}
