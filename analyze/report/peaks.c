#include "analyze/report/peaks.h"

#include "analyze/report/phrases.h"

void tuning_say(const struct request *request, const struct process *process, unsigned device,
                const struct tuning *tuning, struct document *document) {
    if (!tuning->make_peak) return;
    struct origin origin = process_origin(process, (int)device);
    document_say(document, &origin, SENTENCE_TEXT,
                 "The recorded peak is a one-off block of up to %s (%s), freed at once, like those in which cuDNN "
                 "takes whatever is free to search for an algorithm. Without such blocks the run peaks at %s.",
                 request_size(request, tuning->largest).text, phrase_line(process, tuning->stack).text,
                 request_size(request, tuning->levels.peak_allocated).text);
}

void steady_peaks_say(const struct request *request, const struct process *process, unsigned device,
                      struct steady_peaks peaks, struct document *document) {
    if (!steady_peaks_differ(peaks)) return;
    struct origin origin = process_origin(process, (int)device);
    document_say(document, &origin, SENTENCE_TEXT, "The first iteration peaked at %s, and later ones at %s.",
                 request_size(request, peaks.first).text, request_size(request, peaks.later).text);
}
