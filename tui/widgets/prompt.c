#include "tui/widgets/prompt.h"

#include "tui/terminal/screen.h"

void prompt_open(struct prompt *prompt, const char *label, const char *hint, const char *text) {
    struct prompt opened = {label, hint};
    snprintf(opened.text, sizeof opened.text, "%s", text);
    *prompt = opened;
}

enum prompt_outcome prompt_press(struct prompt *prompt, int press) {
    char *text = prompt->text;
    size_t length = strlen(text);
    if (press == PRESS_ENTER || press == PRESS_ESCAPE) {
        prompt->label = NULL;
        return press == PRESS_ENTER ? PROMPT_ACCEPTED : PROMPT_CANCELLED;
    }
    if (press == PRESS_BACKSPACE) {
        while (length && (text[--length] & 0xc0) == 0x80) continue;
    } else if (press == PRESS_CONTROL('w')) {
        while (length && text[length - 1] == ' ') length--;
        while (length && text[length - 1] != ' ') length--;
    } else if (press == PRESS_CONTROL('u')) {
        length = 0;
    } else if (press >= ' ' && press < PRESS_UP && length + 1 < sizeof prompt->text) {
        text[length++] = (char)press;
    } else {
        return PROMPT_IGNORED;
    }
    text[length] = 0;
    return PROMPT_EDITED;
}

void prompt_draw(const struct prompt *prompt, struct pen *pen) {
    pen_print(pen, STYLE_ACCENT, " %s", prompt->label);
    pen_field(pen, STYLE_PLAIN, prompt->text, MINIMUM(text_cells(prompt->text), pen_room(pen) - 2), SHORTEN_START);
    pen_text(pen, (struct style){.reverse = true}, " ");
    if (!*prompt->text) pen_print(pen, STYLE_FAINT, " %s", prompt->hint);
}
