/* Ids for strings and stack frames, each defined in the ring when it is first seen. Any thread, with no GIL.
 * The tables are bounded, so that a program which keeps inventing names does not make us grow. */
#pragma once

#include "capture/agent/core/heat.h"
#include "formats/event/catalog.h"

/* 0 for "", and once the table is full. */
COLD uint32_t names_string(const char *text, size_t length);
/* The same, for text that varies with the data, such as shapes. It runs out earlier, and leaves room for the rest. */
COLD uint32_t names_detail(const char *text, size_t length);
/* `frame.caller` once the table is full. */
uint32_t names_frame(struct frame frame);

/* For a new recording. After a fork the tables may be half changed, so they are abandoned and not freed. */
void names_forget(void);
void names_after_fork(void);
