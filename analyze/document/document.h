/* What a report produces: a document of sentences and tables, which every output format and memview draws. */
#pragma once

#include "analyze/replay/origin.h"
#include "formats/base/array.h"
#include "formats/base/units.h"

enum column_type {
    COLUMN_TEXT,
    COLUMN_TREE,   /* a dotted name; people see the row's label, indented by its depth */
    COLUMN_PATH,   /* text whose end matters most, so it is shortened from the left */
    COLUMN_BYTES,  /* may be negative */
    COLUMN_CHANGE, /* bytes, shown with a sign */
    COLUMN_INTEGER,
    COLUMN_NUMBER,
    COLUMN_PERCENT, /* 100 is the whole */
    COLUMN_SECONDS,
    COLUMN_BOOLEAN,
};

/* "People" are the table, markdown and rst formats, and memview; "data" are json, yaml and csv. */
enum {
    COLUMN_DATA_ONLY = 1 << 0,
    COLUMN_PEOPLE_ONLY = 1 << 1,
    COLUMN_HIDE_EMPTY = 1 << 2, /* from people, where every cell is null, 0 or "" */
    COLUMN_MINOR = 1 << 3,      /* the first to go on a narrow terminal */
    COLUMN_VARIES = 1 << 4,     /* it tells of the row's surroundings, so rows that fold as alike may differ in it */
};

struct column {
    const char *name;
    enum column_type type;
    const char *about;
    unsigned flags;
};

enum {
    TABLE_OF_DEVICES = 1 << 0, /* rows have a `device`, as well as `rank`, `host` and `attempt` */
    TABLE_ACROSS = 1 << 1,     /* people see one table with those columns, and not one for each scope */
    TABLE_DATA_ONLY = 1 << 2,
    TABLE_PEOPLE_ONLY = 1 << 3,
    TABLE_NO_SCOPE = 1 << 4, /* not about any process */
};

struct table_spec {
    const char *name;  /* its key in JSON */
    const char *title; /* shown to people above it; or NULL */
    const struct column *columns;
    size_t column_count;
    unsigned flags;
};

#define COLUMNS(array) (array), COUNT_OF(array)

struct cell {
    bool known; /* false is null: what the input cannot tell */
    union {
        int64_t integer; /* bytes and booleans too */
        double number;   /* percent and seconds too */
        char *text;
    };
};

struct row {
    const struct table_spec *spec;
    struct origin origin;
    struct cell *cells; /* one for each column */
    size_t filled;
    char *label;    /* for COLUMN_TREE; NULL for the whole name */
    unsigned depth; /* for COLUMN_TREE, from 1 */
    uint64_t key;   /* what the row stands for, so that memview can go there: a node, a stack or a position */
    bool data_only; /* people do not see it, as when a sentence says that it was folded away */
    bool people_only;
};

struct table {
    const struct table_spec *spec;
    ARRAY(struct row *) rows;
};

enum sentence_kind {
    SENTENCE_LEAD,    /* the answer */
    SENTENCE_TEXT,    /* wrapped to the terminal */
    SENTENCE_CODE,    /* lines that are kept as they are */
    SENTENCE_NOTE,    /* how to read it, or where to look next */
    SENTENCE_WARNING, /* why a figure may be wrong; programs put it on standard error for data formats */
};

struct document_item {
    struct table *table; /* or else a sentence */
    enum sentence_kind kind;
    char *text;
    bool has_origin;
    struct origin origin;
};

/* Zeroed is empty. People see the items in order, a scope at a time where there are several; data formats give
 * each table once, and the sentences as the table `notes`. */
struct document {
    ARRAY(struct document_item) items;
    bool failed; /* `check` found something */
    char *host;  /* see document_set_host() */
};

void document_clear(struct document *document);
/* The document's table of this kind, added at the end on first use. `spec` must outlive the document. */
struct table *document_table(struct document *document, const struct table_spec *spec);
/* By its name, or NULL. */
struct table *document_find(const struct document *document, const char *name);
/* `origin` may be NULL, for the run as a whole. The same sentence about the same origin is only kept once. */
void document_say(struct document *document, const struct origin *origin, enum sentence_kind kind, const char *format,
                  ...) __attribute__((format(printf, 4, 5)));
/* Says the sentences of `notes`, of the run as a whole, and clears it. */
void document_take(struct document *document, struct document *notes);
/* Gives every origin a copy of `host`, which may be NULL, so that the document can outlive its run. */
void document_set_host(struct document *document, const char *host);

/* The cells start as null. `origin` may be NULL under TABLE_NO_SCOPE. */
struct row *table_add_row(struct table *table, const struct origin *origin);
/* The column's index, or -1. */
int table_column(const struct table_spec *spec, const char *name);

/* Each fills the row's next cell. */
void row_null(struct row *row);
void row_integer(struct row *row, int64_t value); /* bytes and booleans too */
void row_number(struct row *row, double value);   /* one that is not finite is null */
void row_text(struct row *row, const char *text); /* copied; NULL is null */
/* The value if `known`, and else null. */
void row_maybe(struct row *row, bool known, int64_t value);
void row_label(struct row *row, const char *label, unsigned depth);
