#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    harness_fill_file(" ", bytes, size);
    harness_report(size);
    return 0;
}
