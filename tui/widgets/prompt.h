/* One line of typing. */
#pragma once

#include "tui/model/task.h"
#include "tui/terminal/canvas.h"

struct prompt {
    const char *label; /* NULL while it is closed */
    const char *hint;  /* shown while nothing is typed */
    char text[ORDER_TEXT_BYTES];
};

enum prompt_outcome { PROMPT_EDITED, PROMPT_ACCEPTED, PROMPT_CANCELLED, PROMPT_IGNORED };

void prompt_open(struct prompt *prompt, const char *label, const char *hint, const char *text);
/* Accepting or cancelling closes it, and leaves the text. */
enum prompt_outcome prompt_press(struct prompt *prompt, int press);
void prompt_draw(const struct prompt *prompt, struct pen *pen);
