#include "formats/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    uint64_t bytes;
    int decimals;
} units[UNIT_COUNT] = {
    {"B", 1, 0},
    {"KiB", 1ULL << 10, 1},
    {"MiB", 1ULL << 20, 1},
    {"GiB", 1ULL << 30, 2},
    {"TiB", 1ULL << 40, 3},
    {"KB", 1000ULL, 1},
    {"MB", 1000000ULL, 1},
    {"GB", 1000000000, 2},
    {"TB", 1000000000000, 3},
    {"auto", 1, 0},
};

const char *unit_name(enum unit unit) { return units[unit].name; }
uint64_t unit_bytes(enum unit unit) { return units[unit].bytes; }

enum unit unit_resolve(enum unit unit, uint64_t bytes) {
    if (unit != UNIT_AUTO) return unit;
    for (unit = UNIT_TIB; unit > UNIT_B && bytes < units[unit].bytes;) unit--;
    return unit;
}

bool unit_parse(const char *text, enum unit *unit, struct error *error) {
    for (*unit = 0; *unit < UNIT_COUNT; ++*unit)
        if (!strcasecmp(text, units[*unit].name)) return true;
    *unit = UNIT_MIB;
    return error_set(error, "unknown unit '%s'; choose from B, KiB, MiB, GiB, TiB, KB, MB, GB, TB, auto", text);
}

bool size_parse(const char *text, uint64_t *bytes, struct error *error) {
    const char *next = text + strspn(text, " \t");
    __uint128_t digits = 0, scale = 1; /* whole numbers throughout: "0.1GB" must be exact */
    unsigned count = 0;
    for (bool fraction = false; count < 24; next++) {
        if (*next == '.' && !fraction) {
            fraction = true;
        } else if (isdigit((unsigned char)*next)) {
            digits = digits * 10 + (unsigned)(*next - '0');
            scale *= fraction ? 10 : 1;
            count++;
        } else {
            break;
        }
    }
    char name[8] = "", rest[2];
    enum unit unit = UNIT_B;
    int words = sscanf(next, "%7s %1s", name, rest);
    if (!count || words > 1 || (words == 1 && (!unit_parse(name, &unit, NULL) || unit == UNIT_AUTO)))
        return error_set(error, "'%s' is not a size; write it as 40GiB, 512 MiB or 1.5GB", text);
    __uint128_t total = digits * units[unit].bytes / scale;
    if (total > UINT64_MAX) return error_set(error, "the size '%s' is too large", text);
    *bytes = (uint64_t)total;
    return true;
}

static bool rounds_to_zero(uint64_t bytes, enum unit unit) {
    double shown = (double)bytes / (double)units[unit].bytes;
    for (int i = 0; i < units[unit].decimals; i++) shown *= 10;
    return bytes && shown <= 0.5;
}

struct size_text size_number(uint64_t bytes, enum unit unit) {
    struct size_text result;
    unit = unit_resolve(unit, bytes);
    if (unit == UNIT_B || !bytes)
        snprintf(result.text, sizeof result.text, "%" PRIu64, bytes);
    else if (rounds_to_zero(bytes, unit))
        snprintf(result.text, sizeof result.text, "<0.%0*d", units[unit].decimals, 1);
    else
        snprintf(result.text, sizeof result.text, "%.*f", units[unit].decimals,
                 (double)bytes / (double)units[unit].bytes);
    return result;
}

struct size_text size_text(uint64_t bytes, enum unit unit) {
    unit = unit_resolve(rounds_to_zero(bytes, unit) ? UNIT_AUTO : unit, bytes);
    struct size_text result = size_number(bytes, unit);
    size_t length = strlen(result.text);
    snprintf(result.text + length, sizeof result.text - length, " %s", units[unit].name);
    return result;
}
