#include "tui/terminal/screen.h"

#include "formats/base/memory.h"
#include "formats/cli/program.h"
#include "tui/terminal/theme.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { CODE_MOUSE = KEY_MAX + 1, CODE_OLD_MOUSE, ESCAPE_MILLISECONDS = 50 };

static const struct {
    int code, press;
    const char *also[2]; /* what terminals send whatever their description says */
} special_keys[] = {
    {KEY_UP, PRESS_UP, {"\033[A", "\033OA"}},
    {KEY_DOWN, PRESS_DOWN, {"\033[B", "\033OB"}},
    {KEY_RIGHT, PRESS_RIGHT, {"\033[C", "\033OC"}},
    {KEY_LEFT, PRESS_LEFT, {"\033[D", "\033OD"}},
    {KEY_SRIGHT, PRESS_SHIFT_RIGHT, {"\033[1;2C"}},
    {KEY_SLEFT, PRESS_SHIFT_LEFT, {"\033[1;2D"}},
    {KEY_PPAGE, PRESS_PAGE_UP, {"\033[5~"}},
    {KEY_NPAGE, PRESS_PAGE_DOWN, {"\033[6~"}},
    {KEY_HOME, PRESS_HOME, {"\033[H", "\033[1~"}},
    {KEY_END, PRESS_END, {"\033[F", "\033[4~"}},
    {KEY_BTAB, PRESS_SHIFT_TAB, {"\033[Z"}},
    {KEY_BACKSPACE, PRESS_BACKSPACE},
    {'\b', PRESS_BACKSPACE},
    {KEY_ENTER, PRESS_ENTER},
    {'\r', PRESS_ENTER},
};

static FILE *keyboard;
static SCREEN *session;
static bool has_mouse_reports;
static int alarm_pipe[2];
static atomic_int ending, resized, suspending;

void screen_wake(void) {
    int saved = errno;
    if (write(alarm_pipe[1], "", 1) < 0) errno = saved; /* a full pipe wakes the loop just as well */
}

static void hear_signal(int number) {
    if (number == SIGWINCH)
        resized = true;
    else if (number == SIGTSTP)
        suspending = true;
    else
        ending = number;
    screen_wake();
}

static void catch_signal(int number) {
    struct sigaction action = {.sa_handler = hear_signal, .sa_flags = SA_RESTART};
    sigaction(number, &action, NULL);
}

bool screen_find(struct error *error) {
    const char *type = getenv("TERM");
    if (isatty(STDOUT_FILENO)) keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    if (!keyboard) return error_set(error, "needs a terminal; use memreport to print the same tables");
    if (!type || !*type || !strcmp(type, "dumb"))
        return error_set(error, "needs a terminal that can move its cursor, and TERM is '%s'; use memreport",
                         type ? type : "");
    if (pipe2(alarm_pipe, O_NONBLOCK | O_CLOEXEC)) return error_set(error, "cannot make a pipe: %s", strerror(errno));
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) catch_signal(signals[i]);
    return true;
}

/* curses reads the mouse only as the description says, which under screen and tmux stops at column 223. */
static void report_mouse(bool wanted) {
    if (!has_mouse_reports) return;
    fputs(wanted ? "\033[?1000h\033[?1006h" : "\033[?1006l\033[?1000l", stdout);
    fflush(stdout);
}

bool screen_start(struct error *error) {
    /* Over SSH, the host often lacks the description of a new terminal, and all of those speak xterm's language. */
    static const char *const types[] = {NULL, "xterm-256color", "xterm"};
    for (size_t i = 0; !session && i < COUNT_OF(types); i++) session = newterm(types[i], stdout, keyboard);
    if (!session) return error_set(error, "no description of terminal '%s'; use memreport", getenv("TERM"));
    atexit(screen_stop);
    cbreak();
    noecho();
    nonl();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_MILLISECONDS);
    for (size_t i = 0; i < COUNT_OF(special_keys); i++)
        for (size_t j = 0; j < 2 && special_keys[i].also[j]; j++)
            define_key(special_keys[i].also[j], special_keys[i].code);
    has_mouse_reports = tigetstr("kmous") && strcmp(termname(), "linux") != 0;
    define_key("\033[<", CODE_MOUSE);
    define_key("\033[M", CODE_OLD_MOUSE);
    report_mouse(true);
    struct terminal_traits traits = program_terminal(stdout);
    theme_start(traits.colour, traits.unicode);
    return true;
}

void screen_stop(void) {
    if (!session) return;
    report_mouse(false);
    endwin();
    delscreen(session);
    session = NULL;
}

static int next_byte(void) {
    timeout(ESCAPE_MILLISECONDS);
    int byte = getch();
    nodelay(stdscr, true);
    return byte;
}

static bool read_mouse(int code, struct input *input) {
    int numbers[3] = {0}, byte = 0; /* the button, the column and the row */
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (code == CODE_OLD_MOUSE) numbers[i] = next_byte() - ' ';
        while (code == CODE_MOUSE && (byte = next_byte()) >= '0' && byte <= '9')
            numbers[i] = MINIMUM(numbers[i] * 10 + byte - '0', 1 << 16);
    }
    int button = numbers[0] & ~0x1c; /* whatever modifier is down */
    *input = (struct input){button == 64   ? PRESS_WHEEL_UP
                            : button == 65 ? PRESS_WHEEL_DOWN
                                           : PRESS_CLICK,
                            numbers[1] - 1, numbers[2] - 1};
    return (code == CODE_OLD_MOUSE || byte == 'M') && (button == 0 || input->press != PRESS_CLICK);
}

/* The rest of a sequence that nobody knows must not be taken for commands. */
static bool skip_sequence(void) {
    int byte = getch();
    if (byte != '[') {
        if (byte != ERR) ungetch(byte);
        return false;
    }
    do byte = next_byte();
    while (byte >= ' ' && byte < '@');
    return true;
}

bool screen_read(struct input *input) {
    for (int code; session && (code = getch()) != ERR;) {
        if (code == CODE_MOUSE || code == CODE_OLD_MOUSE) {
            if (read_mouse(code, input)) return true;
            continue;
        }
        if (code == PRESS_ESCAPE && skip_sequence()) continue;
        *input = (struct input){code < PRESS_UP ? code : 0};
        for (size_t i = 0; i < COUNT_OF(special_keys); i++)
            if (special_keys[i].code == code) input->press = special_keys[i].press;
        if (input->press) return true;
    }
    return false;
}

static void take_size(void) {
    struct winsize size;
    if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col) resize_term(size.ws_row, size.ws_col);
    screen_distrust();
}

static void suspend(void) {
    if (session) {
        report_mouse(false);
        endwin();
    }
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    catch_signal(SIGTSTP);
    if (!session || ending) return;
    doupdate();
    report_mouse(true);
    resized = true;
}

void screen_wait(int milliseconds) {
    struct pollfd watched[] = {{alarm_pipe[0], POLLIN}, {fileno(keyboard), POLLIN}};
    poll(watched, session ? 2 : 1, milliseconds);
    if (watched[1].revents & (POLLHUP | POLLERR | POLLNVAL)) ending = SIGHUP;
    for (char bytes[64]; read(alarm_pipe[0], bytes, sizeof bytes) > 0;) continue;
    if (atomic_exchange(&suspending, false)) suspend();
    if (atomic_exchange(&resized, false) && session) take_size();
}

int screen_ending(void) { return ending; }

void screen_distrust(void) { clearok(curscr, true); }
