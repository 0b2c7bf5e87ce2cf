#include "formats/cli/program.h"

#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_WIDTH = 80, BAR_CELLS = 24, BAR_DELAY_MILLISECONDS = 500, BAR_PERIOD_MILLISECONDS = 100 };

static const char *program_name = "memcap";
static int program_failure = EXIT_FAILURE;

static void die_of_exhaustion(void) {
    fprintf(stderr, "%s: out of memory\n", program_name);
    _exit(program_failure);
}

void program_start(const char *name, int failure_status) {
    program_name = name;
    program_failure = failure_status;
    setlocale(LC_CTYPE, "");
    memory_on_exhaustion(die_of_exhaustion);
}

static void wipe_bar(void);

void program_say(const char *format, ...) {
    struct buffer message = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&message, format, arguments);
    va_end(arguments);
    buffer_print(&line, "%s: ", program_name);
    display_append_lines(&line, buffer_text(&message));
    buffer_append(&line, "\n", 1);
    wipe_bar();
    fwrite(line.bytes, 1, line.size, stderr); /* in one piece, since the ranks of a job share the stream */
    buffer_clear(&message);
    buffer_clear(&line);
}

int program_fail(const struct error *error) {
    program_say("%s", error->message);
    return program_failure;
}

static bool terminal_is_dumb(void) {
    const char *kind = getenv("TERM");
    return !kind || !*kind || !strcmp(kind, "dumb");
}

static unsigned terminal_width(int descriptor) {
    const char *columns = getenv("COLUMNS");
    int64_t width;
    if (columns && text_to_integer(columns, &width) && width > 0 && width <= UINT16_MAX) return (unsigned)width;
    struct winsize size;
    return !ioctl(descriptor, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : DEFAULT_WIDTH;
}

struct terminal_traits program_terminal(FILE *stream) {
    const char *no_colour = getenv("NO_COLOR");
    struct terminal_traits traits = {.is_terminal = isatty(fileno(stream))};
    traits.width = traits.is_terminal ? terminal_width(fileno(stream)) : 0;
    traits.colour = traits.is_terminal && !terminal_is_dumb() && !(no_colour && *no_colour);
    traits.unicode = !strcmp(nl_langinfo(CODESET), "UTF-8");
    return traits;
}

struct progress_bar {
    const char *label;
    const struct progress *progress;
    pthread_t thread;
    int stop; /* an eventfd */
};

static atomic_bool bar_is_shown;

static void wipe_bar(void) {
    if (atomic_exchange(&bar_is_shown, false)) file_write_all(STDERR_FILENO, "\r\033[K", 4);
}

static void draw_bar(const struct progress_bar *bar) {
    uint64_t done = bar->progress->done, total = bar->progress->total;
    struct buffer line = {0};
    display_append(&line, bar->label);
    if (total) {
        double part = MINIMUM((double)done / (double)total, 1);
        size_t filled = (size_t)(part * BAR_CELLS);
        buffer_print(&line, " %3d%% [", (int)(part * 100));
        display_pad(&line, '#', filled);
        display_pad(&line, ' ', BAR_CELLS - filled);
        buffer_print(&line, "]");
    } else {
        buffer_print(&line, "...");
    }
    const char *text = buffer_text(&line);
    dprintf(STDERR_FILENO, "\r%.*s\033[K", (int)display_fit(text, terminal_width(STDERR_FILENO) - 1), text);
    bar_is_shown = true;
    buffer_clear(&line);
}

static void *run_bar(void *context) {
    const struct progress_bar *bar = context;
    struct pollfd stop = {bar->stop, POLLIN};
    for (int wait = BAR_DELAY_MILLISECONDS; poll(&stop, 1, wait) <= 0; wait = BAR_PERIOD_MILLISECONDS) draw_bar(bar);
    return NULL;
}

static void destroy_bar(struct progress_bar *bar) {
    close(bar->stop);
    free(bar);
}

struct progress_bar *progress_bar_start(const char *label, const struct progress *progress) {
    if (terminal_is_dumb() || tcgetpgrp(STDERR_FILENO) != getpgrp()) return NULL;
    int stop = eventfd(0, EFD_CLOEXEC);
    if (stop < 0) return NULL;
    struct progress_bar *bar = memory_zeroed(1, sizeof *bar);
    *bar = (struct progress_bar){label, progress, .stop = stop};

    sigset_t all, before; /* signals stay with the program's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&bar->thread, NULL, run_bar, bar);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failed) return bar;
    destroy_bar(bar);
    return NULL;
}

void progress_bar_stop(struct progress_bar *bar) {
    if (!bar) return;
    eventfd_write(bar->stop, 1);
    pthread_join(bar->thread, NULL);
    wipe_bar();
    destroy_bar(bar);
}
