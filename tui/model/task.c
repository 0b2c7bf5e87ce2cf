#include "tui/model/task.h"

#include "analyze/commands/commands.h"
#include "tui/terminal/screen.h"

#include <signal.h>

static atomic_int running;

void order_report(const struct order *order, const char *report, struct document *document) {
    struct error error;
    if (!report_run(report_find(report), &order->request, document, &error))
        document_say(document, NULL, SENTENCE_TEXT, "%s", error.message);
    document_set_host(document, order->process->host);
}

static void *work(void *argument) {
    struct task *task = argument;
    task->made = task->kind->make(&task->order);
    running--;
    screen_wake();
    return NULL;
}

static void replace(struct task *task, void *result) {
    if (task->result && task->kind->destroy) task->kind->destroy(task->result);
    task->results += task->result || result;
    task->result = result;
}

static void collect(struct task *task) {
    if (task->started) pthread_join(task->thread, NULL);
    task->started = false;
    replace(task, atomic_exchange(&task->made, NULL));
    if (task->progress.cancelled) replace(task, NULL);
    task->topic = task->order.topic;
    task->edition = task->order.edition;
}

static void start(struct task *task, const struct order *order) {
    task->order = *order;
    task->order.request.progress = &task->progress;
    task->progress.done = task->progress.total = 0;
    task->progress.cancelled = false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    running++;
    task->started = !pthread_create(&task->thread, NULL, work, task);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (task->started) return;
    work(task); /* where threads are rationed, slow keys are better than no answer */
    collect(task);
}

void *task_result(struct task *task, const struct task_kind *kind, const struct order *order) {
    if (!task->kind) task->kind = kind;
    if (task->made) collect(task);
    if (task->topic != order->topic) replace(task, NULL);
    if (task->started && task->order.topic != order->topic) task->progress.cancelled = true;
    if (!task->started && (!task->result || task->edition != order->edition)) start(task, order);
    return task->result;
}

void task_give(struct task *task, const struct task_kind *kind, const struct order *order, void *result) {
    task_clear(task);
    task->kind = kind;
    replace(task, result);
    task->topic = order->topic;
    task->edition = order->edition;
}

double task_fraction(const struct task *task) {
    if (!task->started) return task->result ? 1 : 0;
    uint64_t done = task->progress.done, total = task->progress.total;
    return total ? (double)MINIMUM(done, total) / (double)total : 0;
}

void task_clear(struct task *task) {
    task->progress.cancelled = true;
    if (task->started) collect(task);
    replace(task, NULL);
}

bool tasks_are_running(void) { return running; }
