/* Sizes as people type and read them. */
#pragma once

#include "formats/base/error.h"

#include <stdint.h>

enum unit { UNIT_B, UNIT_KIB, UNIT_MIB, UNIT_GIB, UNIT_TIB, UNIT_KB, UNIT_MB, UNIT_GB, UNIT_TB, UNIT_AUTO, UNIT_COUNT };

const char *unit_name(enum unit unit);
uint64_t unit_bytes(enum unit unit);
/* `unit` itself, or for UNIT_AUTO the binary unit that suits `bytes`. */
enum unit unit_resolve(enum unit unit, uint64_t bytes);
/* Any letter case. */
bool unit_parse(const char *text, enum unit *unit, struct error *error);

/* "40GiB", "40 gib", "1.5GB", or a bare number of bytes. */
bool size_parse(const char *text, uint64_t *bytes, struct error *error);

/* Returned by value, for use inside a call: printf("%s", size_text(bytes, unit).text). */
struct size_text {
    char text[40];
};

/* With its unit: "26.6 GiB". A size that would round to zero takes a smaller unit. */
struct size_text size_text(uint64_t bytes, enum unit unit);
/* The number alone, for a column whose heading has the unit. One that would round to zero is "<0.1". */
struct size_text size_number(uint64_t bytes, enum unit unit);
