/* Redirects the calls that one loaded library makes through its import slots. Other libraries are left alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rebinding {
    const char *symbol; /* with a leading '*', any name that ends in the rest */
    void *replacement;
    void *original; /* the address of a function pointer, which is filled before any slot changes */
};

/* `library` is the start of a file's name, such as "libc10.so". False if it is not loaded, imports no such symbol, or
 * the slot cannot be written. Doing it again changes nothing. */
bool rebind(const char *library, const struct rebinding *rebinding);
/* The function that the library's own call would reach, or NULL. */
void *rebind_lookup(const char *library, const char *symbol);
