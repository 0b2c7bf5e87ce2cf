#include "formats/event/device.h"

#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* By number. Each type ends where the next begins. */
static const struct device_type {
    const char *name;
    unsigned first;
} types[] = {
    {"cpu", DEVICE_CPU},
    {"cuda", DEVICE_FIRST_CUDA},
    {"pinned", DEVICE_PINNED},
    {"xpu", DEVICE_FIRST_XPU},
    {"privateuseone", DEVICE_FIRST_PRIVATE}, /* an NPU, say: a dump does not hold the name that its backend chose */
    {"mtia", DEVICE_FIRST_MTIA},
    {"hpu", DEVICE_FIRST_HPU},
    {"mps", DEVICE_MPS},
    {"accelerator", DEVICE_FIRST_OTHER},
    {"?", DEVICE_COUNT},
};

static const struct device_type *type_of(unsigned device) {
    const struct device_type *type = &types[COUNT_OF(types) - 1];
    while (type->first > device) type--;
    return type;
}

const char *device_type_name(unsigned device) { return type_of(device)->name; }
unsigned device_index(unsigned device) { return device - type_of(device)->first; }

unsigned device_type_count(unsigned device) {
    return device < DEVICE_COUNT ? type_of(device)[1].first - type_of(device)->first : 0;
}

static char names[DEVICE_COUNT][24];

static void write_names(void) {
    for (unsigned device = 0; device < DEVICE_COUNT; device++)
        snprintf(names[device], sizeof *names, device_is_accelerator(device) ? "%s:%u" : "%s", device_type_name(device),
                 device_index(device));
}

const char *device_name(unsigned device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, write_names);
    return device < DEVICE_COUNT ? names[device] : "?";
}

bool device_parse(const char *text, unsigned *device) {
    unsigned first = DEVICE_FIRST_CUDA;
    size_t length = strcspn(text, ":");
    const char *number = text;
    for (const struct device_type *type = types; type->first < DEVICE_COUNT; type++) {
        if (strlen(type->name) != length || strncasecmp(text, type->name, length) != 0) continue;
        first = type->first;
        number = text[length] ? text + length + 1 : "0";
    }
    int64_t index;
    if (!text_to_integer(number, &index) || index < 0 || index >= device_type_count(first)) return false;
    *device = first + (unsigned)index;
    return true;
}
