/* The terminal itself: taking it over, reading keys and the mouse, and giving it back whatever happens. */
#pragma once

#include "formats/base/error.h"

/* A press is a byte, or one of these. */
enum {
    PRESS_TAB = '\t',
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 27,
    PRESS_BACKSPACE = 127,
    PRESS_UP = 256,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_SHIFT_LEFT,
    PRESS_SHIFT_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_SHIFT_TAB,
    PRESS_CLICK,
    PRESS_WHEEL_UP,
    PRESS_WHEEL_DOWN,
};

#define PRESS_CONTROL(letter) ((letter)&0x1f)

struct input {
    int press;
    int x, y; /* of the mouse */
};

/* Finds the keyboard and catches signals, but changes nothing on the terminal. Fails where there is none. */
bool screen_find(struct error *error);
bool screen_start(struct error *error);
/* Safe to call at any time, and more than once. */
void screen_stop(void);

/* False if nothing is waiting. */
bool screen_read(struct input *input);
/* Sleeps until a key, a signal or screen_wake(), for at most that long; a negative time has no end.
 * Resizing and Ctrl-Z are dealt with here. */
void screen_wait(int milliseconds);
/* From any thread. */
void screen_wake(void);
/* The signal that asks the program to end, or 0. A terminal that is gone counts as SIGHUP. */
int screen_ending(void);
/* Has the next frame drawn from scratch, over whatever else wrote to the terminal. */
void screen_distrust(void);
