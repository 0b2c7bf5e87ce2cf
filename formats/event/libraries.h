/* Whose a source file is. That follows from where its package is installed, never from a word in its path. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/event/catalog.h"

/* From the least to the most telling. FILE_TORCH takes in the code that it generates, and Python's own plumbing. */
enum file_kind { FILE_NATIVE, FILE_TORCH, FILE_LIBRARY, FILE_USER };

enum file_home {
    HOME_NONE,      /* the user's, or native code */
    HOME_PACKAGES,  /* installed, as in site-packages */
    HOME_STANDARD,  /* Python's standard library */
    HOME_INDUCTOR,  /* generated, in Inductor's cache */
    HOME_IMAGINARY, /* no file: "<frozen runpy>" or "<eval_with_key>.3" */
};

struct file_origin {
    enum file_kind kind;
    enum file_home home;
    const char *inside; /* the end of the path, from its package on; with no package, the file's name */
    bool is_public;     /* it belongs to a library that anyone can have, so its names are not the user's */
};

/* Where a process's libraries were, one folder a line. They are the recorded ones, or else what the paths of the
 * catalog's frames show. The caller frees it. */
char *library_folders_of(const struct catalog *catalog);
/* How much of the start of a path shows by itself that it is such a folder, or 0. */
size_t library_folder_length(const char *path);
/* `path` may be Windows', or start at its package as the profiler's do. */
struct file_origin file_origin_of(const char *path, const char *library_folders);
bool file_is_native(const char *path);

/* Remembers the kinds of a catalog's files. Start it zeroed, but for the catalog, which may grow meanwhile. */
struct file_classifier {
    const struct catalog *catalog;
    struct buffer folders;
    size_t frame_count; /* that `folders` follows from */
    struct map seen, kinds;
};

/* `file` is a frame's. */
enum file_kind file_classify(struct file_classifier *classifier, uint32_t file);
void file_classifier_clear(struct file_classifier *classifier);
