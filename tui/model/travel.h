/* Moving the cursor and the window. */
#pragma once

#include "tui/keys/keys.h"
#include "tui/model/subject.h"

/* Puts the cursor there, and brings it into sight. */
void travel_to(struct subject *subject, uint64_t position);
/* To the highest point of a column. */
void travel_to_column(struct subject *subject, int column);
/* Leaves `anchor`, a place, where it is on the screen. */
void travel_zoom(struct subject *subject, bool in, uint64_t anchor);
/* Shows just those. A cursor that is then out of sight goes to their highest point. */
void travel_show(struct subject *subject, struct range places);
/* Returns false for an action that is not about moving. `*remark` is set where the user is owed a word. */
bool travel_act(struct subject *subject, enum key_action action, const char **remark);
/* Which of the survey's iterations the cursor is in. */
size_t travel_iteration(const struct subject *subject);
