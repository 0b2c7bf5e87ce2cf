#pragma once

/* Whom a row or a sentence is about. */
struct origin {
    const char *host; /* borrowed from the run; NULL if unknown */
    int rank, attempt;
    int device; /* or -1 */
};
