/* What is said of how a process, or a job of several, ended. */
#include "analyze/report/phrases.h"

#include "analyze/replay/ending.h"

#include <signal.h>

static const char *signal_name(int number) {
    static const char *const names[] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
        [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
        [SIGUSR1] = "SIGUSR1", [SIGSEGV] = "SIGSEGV", [SIGUSR2] = "SIGUSR2", [SIGPIPE] = "SIGPIPE",
        [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM", [SIGXCPU] = "SIGXCPU"};
    return number >= 0 && number < (int)COUNT_OF(names) ? names[number] : NULL;
}

struct phrase phrase_who(const struct process *process) {
    return process->run->processes.count > 1 ? phrase_make("Rank %d", process->rank) : phrase_make("The process");
}

struct phrase phrase_ending(const struct process *process) {
    struct phrase phrase = {""};
    const struct ending *ending = ending_of(process);
    const char *detail = ending->kind == ENDING_SIGNAL ? signal_name(ending->number) : ending->exception;
    if (ending->kind == ENDING_SIGNAL)
        phrase_add(&phrase, "was killed by signal %d", ending->number);
    else if (ending->kind == ENDING_EXIT)
        phrase_add(&phrase, "exited with status %d", ending->number);
    else if (ending->exception)
        phrase_add(&phrase, "raised an exception");
    else
        phrase_add(&phrase, ending->kind == ENDING_STOPPED ? "ended the recording itself" : "has no recorded end");
    if (detail) phrase_add(&phrase, " (%s)", detail);
    return phrase;
}

void say_ending(const struct request *request, const struct process *process, const struct instant *end,
                struct document *document) {
    const struct ending *ending = ending_of(process);
    struct origin origin = process_origin(process, (int)request_device(request, process));
    struct phrase who = phrase_who(process);
    if (ending->failed)
        document_say(document, &origin, SENTENCE_TEXT, "%s %s%s.", who.text, phrase_ending(process).text,
                     phrase_when(process, end).text);
    if (ending_ran_out(ending))
        document_say(document, &origin, SENTENCE_TEXT, "%s ran out of memory: `memreport oom %s` says why.",
                     ending->failed ? "It" : who.text, phrase_traces(request).text);
    else if (ending->outcome == OUTCOME_CAUGHT)
        document_say(document, &origin, SENTENCE_TEXT,
                     "%s caught an out-of-memory error and went on: `memreport oom %s` shows it.",
                     ending->failed ? "Before that, it" : who.text, phrase_traces(request).text);
}

static void say_first_failure(const struct request *request, const struct process *first, struct document *document) {
    struct numbers followers = cluster_followers(first);
    struct buffer text = {0};
    buffer_print(&text, "Rank %d", first->rank);
    if (first->host) buffer_print(&text, ", on %s,", first->host);
    buffer_print(&text, " died first");
    if (run_was_restarted(first->run)) buffer_print(&text, " in attempt %d", first->attempt);
    buffer_print(&text, ": it %s%s in %s.", phrase_ending(first).text,
                 ending_of(first)->failed ? "" : ", and fell silent",
                 phrase_instant(first, &survey_of(first)->end).text);
    if (followers.count)
        buffer_print(&text, " %s followed.", phrase_numbers("Rank", followers.items, followers.count).text);
    if (ending_ran_out(ending_of(first)))
        buffer_print(&text, " It ran out of memory: `memreport oom %s --rank %d` says why.",
                     phrase_traces(request).text, first->rank);
    document_say(document, NULL, SENTENCE_LEAD, "%s", buffer_text(&text));
    buffer_clear(&text);
    array_clear(&followers);
}

void say_first_failures(const struct request *request, struct document *document) {
    struct map seen = {0};
    if (request->run->processes.count < 2) return;
    array_each (process, &request->run->processes) {
        int attempt = (*process)->attempt;
        if ((request->attempt != ANY && attempt != request->attempt) || map_put(&seen, (uint64_t)attempt, 1)) continue;
        const struct process *first = cluster_first_failure(request->run, attempt);
        if (first) say_first_failure(request, first, document);
    }
    map_clear(&seen);
}
