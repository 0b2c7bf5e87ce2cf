/* A tensor's type and shape, as events give them: "float32[4,2048]". A role's label ends in one. */
#pragma once

#include <stdint.h>

/* Zeroed stands for a scalar, and for a text with no shape. */
struct shape {
    unsigned rank;
    uint64_t rows, columns; /* the lengths of the first two dimensions; 0 if not known */
    double elements;        /* 0 if any length is not known */
};

struct shape shape_parse(const char *text);
