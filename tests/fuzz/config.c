#include "formats/config/config.h"
#include "tests/fuzz/harness.h"

/* The input is a file, and its last line is tried as a --set too. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct config config = {0};
    struct error error;
    harness_fill_file("", bytes, size);
    if (config_load(&config, harness_path(), &error) && config_finish(&config, &error)) free(config_json(&config));
    config_clear(&config);

    struct buffer text = {0};
    buffer_append(&text, bytes, size);
    const char *last_line = strrchr(buffer_text(&text), '\n');
    config = (struct config){0};
    if (config_set(&config, last_line ? last_line + 1 : buffer_text(&text), &error) && config_finish(&config, &error))
        free(config_json(&config));
    config_clear(&config);
    buffer_clear(&text);
    return 0;
}
