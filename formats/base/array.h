/* A growable array of any type. Zeroed is empty. Growing moves the items, and the macros evaluate `array` often. */
#pragma once

#include "formats/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }

static inline void *array_grown(void *items, size_t *capacity, size_t wanted, size_t size) {
    if (wanted <= *capacity) return items;
    *capacity = MAXIMUM(wanted, *capacity * 2 + 4);
    return memory_resize(items, *capacity, size);
}

static inline void *array_resized(void *items, size_t *count, size_t *capacity, size_t wanted, size_t size) {
    items = array_grown(items, capacity, wanted, size);
    if (wanted > *count) memset((char *)items + *count * size, 0, (wanted - *count) * size);
    *count = wanted;
    return items;
}

#define array_reserve(array, wanted)                                                                                   \
    ((array)->items = array_grown((array)->items, &(array)->capacity, (wanted), sizeof *(array)->items))
/* New items are zeroed. */
#define array_resize(array, wanted)                                                                                    \
    ((array)->items =                                                                                                  \
         array_resized((array)->items, &(array)->count, &(array)->capacity, (wanted), sizeof *(array)->items))
/* Appends a zeroed item, and gives its address. */
#define array_push(array) (array_resize(array, (array)->count + 1), &(array)->items[(array)->count - 1])
#define array_last(array) (&(array)->items[(array)->count - 1])
#define array_remove(array, index, length)                                                                             \
    (memmove(&(array)->items[index], &(array)->items[(index) + (length)],                                              \
             ((array)->count - (index) - (length)) * sizeof *(array)->items),                                          \
     (array)->count -= (length))
/* Opens a place at `index`, and gives its address. */
#define array_insert(array, index)                                                                                     \
    (array_resize(array, (array)->count + 1),                                                                          \
     memmove(&(array)->items[(index) + 1], &(array)->items[index],                                                     \
             ((array)->count - 1 - (index)) * sizeof *(array)->items),                                                 \
     &(array)->items[index])
#define array_sort(array, compare)                                                                                     \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)
#define array_clear(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define array_each(item, array)                                                                                        \
    for (__typeof__((array)->items + 0) item = (array)->items; item && item < (array)->items + (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For qsort: negative, zero or positive as `a` is below, equal to or above `b`. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
