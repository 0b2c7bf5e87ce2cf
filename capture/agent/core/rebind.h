/* Redirects the calls that one loaded library makes through its import slots. Other libraries are left alone. */
#pragma once

#include <stdbool.h>

struct symbol {
    const char *library;    /* the start of a file's name, such as "libc10.so" */
    const char *name;       /* with a leading '*', any name that ends in the rest */
    const char *other_name; /* in the releases that lack the first, or NULL */
};

/* `original` is the address of a function pointer, which is filled before any slot changes. False if the library is not
 * loaded, imports no such symbol, or the slot cannot be written. Doing it again changes nothing. */
bool rebind(struct symbol symbol, void *replacement, void *original);
/* The function that the library's own call would reach, or NULL. */
void *rebind_lookup(struct symbol symbol);
