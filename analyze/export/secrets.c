#include "analyze/export/secrets.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <ctype.h>
#include <strings.h>

/* A short name is only a secret where it stands as a word, and a short argument would match too much to be one. */
enum { TELLING_LENGTH = 6, SHORTEST_ARGUMENT = 4, MOST_SECRETS = 1 << 14 };

static bool is_new(struct secrets *secrets, enum secret_kind kind, const char *text, size_t length) {
    return length && !map_put(&secrets->known, map_hash(text, length) + kind, 1);
}

static bool add(struct secrets *secrets, enum secret_kind kind, const char *text, size_t length) {
    if (secrets->words.count >= MOST_SECRETS || !is_new(secrets, kind, text, length)) return false;
    *array_push(&secrets->words) = (struct secret){text_format("%.*s", (int)length, text), kind};
    return true;
}

static void add_each(struct secrets *secrets, enum secret_kind kind, const char *text, const char *separators,
                     size_t shortest) {
    for (size_t length; text && *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        if (length >= shortest && strspn(text, "0123456789.-") < length) add(secrets, kind, text, length);
    }
}

static void add_host(struct secrets *secrets, const char *host) {
    if (!host || !strcmp(host, "localhost")) return;
    secrets->counts[SECRET_HOST] += add(secrets, SECRET_HOST, host, strlen(host));
    if (!isdigit((unsigned char)*host)) add(secrets, SECRET_HOST, host, strcspn(host, "."));
}

static void add_home(struct secrets *secrets, const char *path) {
    static const char *const homes[] = {"/home/", "/Users/", "/users/", "\\Users\\", "torchinductor_"};
    for (size_t i = 0; path && i < COUNT_OF(homes); i++) {
        const char *name = strstr(path, homes[i]);
        size_t length = name ? strcspn(name += strlen(homes[i]), "/\\") : 0;
        if (length && name[length]) secrets->counts[SECRET_USER] += add(secrets, SECRET_USER, name, length);
    }
}

static void gather_from(struct secrets *secrets, const struct catalog *catalog) {
    const char *user = catalog_fact(catalog, FACT_USER), *command = catalog_fact(catalog, FACT_COMMAND);
    if (user) secrets->counts[SECRET_USER] += add(secrets, SECRET_USER, user, strlen(user));
    add_host(secrets, catalog_fact(catalog, FACT_HOST));
    add_host(secrets, catalog_fact(catalog, "cluster.master"));
    add_each(secrets, SECRET_HOST, catalog_fact(catalog, "cluster.nodes"), ",[]", SHORTEST_ARGUMENT);
    if (command && is_new(secrets, SECRET_KIND_COUNT, command, strlen(command))) {
        secrets->counts[SECRET_ARGUMENT]++;
        add_each(secrets, SECRET_ARGUMENT, strchr(command, ' '), " \t\n='\"", SHORTEST_ARGUMENT);
    }
    add_home(secrets, catalog_fact(catalog, FACT_DIRECTORY));
    for (size_t id = 1; id < catalog->strings.count; id++) add_home(secrets, catalog_string(catalog, id));
}

static int longest_first(const void *a, const void *b) {
    return COMPARE(strlen(((const struct secret *)b)->text), strlen(((const struct secret *)a)->text));
}

void secrets_gather(struct secrets *secrets, const struct process_list *processes) {
    array_each (process, processes) gather_from(secrets, (*process)->catalog);
    array_sort(&secrets->words, longest_first);
}

void secrets_clear(struct secrets *secrets) {
    array_each (secret, &secrets->words) free(secret->text);
    array_clear(&secrets->words);
    map_clear(&secrets->known);
}

static const struct secret *secret_at(const struct secrets *secrets, const char *start, const char *at,
                                      enum secret_kind last_kind) {
    array_each (secret, &secrets->words) {
        if (secret->kind > last_kind || tolower((unsigned char)*at) != tolower((unsigned char)*secret->text)) continue;
        size_t length = strlen(secret->text);
        if ((secret->kind == SECRET_ARGUMENT ? strncmp : strncasecmp)(at, secret->text, length) != 0) continue;
        bool is_word = (at == start || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[length]);
        if (is_word || (length >= TELLING_LENGTH && secret->kind != SECRET_ARGUMENT)) return secret;
    }
    return NULL;
}

/* "data/acme/train.csv" is a path, and "and/or" and "1/2.5" are none. */
static bool is_relative_path(const char *at, size_t length) {
    size_t slashes = 0;
    for (size_t i = 0; i + 1 < length && !isspace((unsigned char)at[i]); i++) {
        slashes += at[i] == '/';
        if (slashes > 1 || (slashes && at[i] == '.' && isalpha((unsigned char)at[i + 1]))) return true;
    }
    return false;
}

/* The length of a path or a URL that starts here. One in quotes may hold spaces. */
static size_t path_at(const char *start, const char *at, bool in_sentence) {
    char before = at == start ? ' ' : at[-1];
    if (isalnum((unsigned char)before) || strchr("_-)]", before)) return 0;
    size_t length = strcspn(at, before == '\'' ? "'\n" : before == '"' ? "\"\n" : " \t\n,;'\"()");
    size_t scheme = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789");
    bool is_rooted = *at == '/' || text_starts_with(at, "~/") || text_starts_with(at, "./") ||
                     text_starts_with(at, "../") || text_starts_with(at, "\\\\") ||
                     (isalpha((unsigned char)*at) && text_starts_with(at + 1, ":\\")) ||
                     (scheme && text_starts_with(at + scheme, "://"));
    bool is_relative = in_sentence && isalnum((unsigned char)*at) && is_relative_path(at, length);
    return (is_rooted || is_relative) && length > 1 ? length : 0;
}

static char *clean(const struct secrets *secrets, const char *text, enum secret_kind last_kind) {
    static const char *const stand_ins[] = {"(who)", "(where)", "(argument)"};
    struct buffer result = {0};
    for (const char *at = text; *at;) {
        size_t path = path_at(text, at, last_kind == SECRET_ARGUMENT);
        const struct secret *secret = path ? NULL : secret_at(secrets, text, at, last_kind);
        if (path || secret)
            buffer_print(&result, "%s", path ? "(path)" : stand_ins[secret->kind]);
        else
            buffer_append(&result, at, 1);
        at += path ? path : secret ? strlen(secret->text) : 1;
    }
    return buffer_text(&result);
}

char *secrets_clean_name(const struct secrets *secrets, const char *name) { return clean(secrets, name, SECRET_HOST); }
char *secrets_clean_sentence(const struct secrets *secrets, const char *sentence) {
    return clean(secrets, sentence, SECRET_ARGUMENT);
}
