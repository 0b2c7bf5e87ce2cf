#include "capture/launcher/installation.h"

#include "formats/base/buffer.h"
#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where pip, conda and Meson put packages, from the folder of programs. */
static const char *const layouts[] = {
    "../lib/python" MEMCAP_PYTHON_VERSION "/*-packages",
    "../lib64/python" MEMCAP_PYTHON_VERSION "/*-packages",
    "../lib/python3/dist-packages",
    "..", /* pip install --target */
    "../lib*/python3*/*-packages",
    "../lib/*/python3*/*-packages",
};

static char *own_folder(void) {
    char *path = realpath("/proc/self/exe", NULL);
    char *folder = memory_string(path ? dirname(path) : ".");
    free(path);
    return folder;
}

static char *find_boot_folder(const char *folder, const char *layout) {
    struct buffer pattern = {0};
    for (const char *next = folder; *next; next++)
        buffer_print(&pattern, strchr("*?[\\", *next) ? "\\%c" : "%c", *next);
    buffer_print(&pattern, "/%s/memcap/_boot/sitecustomize.py", layout);
    glob_t matches = {0};
    char *found = glob(buffer_text(&pattern), 0, NULL, &matches) ? NULL : realpath(dirname(matches.gl_pathv[0]), NULL);
    globfree(&matches);
    buffer_clear(&pattern);
    return found;
}

char *installation_boot_folder(struct error *error) {
    char *folder = own_folder(), *found = NULL;
    for (size_t i = 0; i < COUNT_OF(layouts) && !found; i++) found = find_boot_folder(folder, layouts[i]);
    if (!found) found = find_boot_folder(MEMCAP_PACKAGES_FOLDER, ".");
    if (!found)
        error_set(error,
                  "the Python package that belongs with %s/memcap is missing; "
                  "install memcap with the training environment's pip",
                  folder);
    free(folder);
    return found;
}

char *installation_program(const char *name) {
    char *folder = own_folder(), *path = text_format("%s/%s", folder, name);
    free(folder);
    if (!access(path, X_OK)) return path;
    free(path);
    return memory_string(name);
}
