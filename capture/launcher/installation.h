/* Finds the rest of memcap from where this program is, since a wheel can be installed anywhere. Free the results. */
#pragma once

#include "formats/base/error.h"

/* The folder of the package's sitecustomize.py. */
char *installation_boot_folder(struct error *error);
/* The program of that name beside this one; or the bare name, to be looked for on PATH. */
char *installation_program(const char *name);
