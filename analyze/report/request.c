/* The options that every report takes. */
#include "analyze/report/report.h"

#include "formats/base/text.h"

#include <strings.h>

const struct option_spec request_options[] = {
    {"depth", 0, "N", "Show modules down to this depth, or 'all' (default: 2)"},
    {"units", 0, "UNIT", "Show sizes in this unit (default: MiB)", "B|KiB|MiB|GiB|TiB|KB|MB|GB|TB|auto"},
    {"rank", 0, "R", "Only this rank"},
    {"attempt", 0, "N", "Only this attempt of a rank that was restarted, from 0"},
    {"device", 0, "DEVICE", "Only this device, such as cpu or cuda:0"},
    {"root", 0, "MODULE", "Only this module and those below it; depth counts from there"},
    {"iteration", 0, "N", "Only this iteration, or those from N to M, as N-M; set-up is 0"},
    {"format", 0, "FORMAT", "The output's format (default: table)", FORMAT_CHOICES},
    {"table", 0, "NAME", "Only this table of the report; csv gives the first otherwise"},
    {"unfold", 0, NULL, "Show every one of a model's repeated layers, and every rank"},
    {"output", 'o', "FILE", "Write to FILE, whole or not at all"},
};

const size_t request_filter_count = 5, request_option_count = COUNT_OF(request_options);

struct request request_default(struct run *run) {
    return (struct request){
        .run = run,
        .depth = 2,
        .rank = ANY,
        .attempt = ANY,
        .device = ANY,
        .first_iteration = ANY,
        .last_iteration = ANY,
        .range = WHOLE_RUN,
        .render = {.format = FORMAT_TABLE, .unit = UNIT_MIB},
    };
}

unsigned request_device(const struct request *request, const struct process *process) {
    return request->device == ANY ? process_main_device(process) : (unsigned)request->device;
}

bool request_range(const struct request *request, const struct process *process, struct range *range,
                   struct error *error) {
    *range = request->range;
    return request->first_iteration == ANY || survey_iteration_range(process, (uint32_t)request->first_iteration,
                                                                     (uint32_t)request->last_iteration, range, error);
}

bool request_shows_all(const struct request *request) {
    return request->render.unfold || !format_is_for_people(request->render.format);
}

struct size_text request_size(const struct request *request, uint64_t bytes) {
    return size_text(bytes, request->render.unit);
}

/* The option, or else what the configuration said when the run was recorded. */
static const char *setting(const struct request *request, const char *option, const char *fact) {
    const char *value = arguments_value(request->arguments, option);
    if (value || !request->run || !request->run->processes.count) return value;
    return catalog_fact(request->run->processes.items[0]->catalog, fact);
}

bool request_number(const struct request *request, const char *option, int least, int *number, struct error *error) {
    const char *text = arguments_value(request->arguments, option);
    int64_t value;
    if (!text) return true;
    if (!text_to_integer(text, &value) || value < least || value > INT32_MAX)
        return error_set(error, "--%s takes a whole number from %d, not '%s'", option, least, text);
    *number = (int)value;
    return true;
}

static bool read_depth(struct request *request, struct error *error) {
    const char *text = setting(request, "depth", "config.fsdp_mem_track_module_depth");
    int64_t depth = DEPTH_ALL;
    if (!text) return true;
    if (strcasecmp(text, "all") != 0 && (!text_to_integer(text, &depth) || depth < 1))
        return error_set(error, "--depth takes a whole number from 1, or 'all', not '%s'", text);
    request->depth = (unsigned)MINIMUM(depth, DEPTH_ALL);
    return true;
}

static bool read_iterations(struct request *request, struct error *error) {
    const char *text = arguments_value(request->arguments, "iteration");
    if (!text) return true;
    char *first = memory_string(text), *last = strpbrk(first, "-:");
    if (last) *last++ = 0;
    bool sound = text_to_integer(first, &request->first_iteration) &&
                 text_to_integer(last ? last : first, &request->last_iteration) &&
                 request->first_iteration <= request->last_iteration && request->last_iteration <= UINT32_MAX;
    free(first);
    return sound ||
           error_set(error, "--iteration takes a number from 0, or a rising range such as 3-5, not '%s'", text);
}

static void read_root(struct request *request) {
    request->root = setting(request, "root", "config.fsdp_mem_tracker_root_module");
    if (!request->root || arguments_value(request->arguments, "root")) return;
    /* A default must never make a trace unreadable. */
    uint32_t node;
    if (!tree_find(&request->run->processes.items[0]->tree, request->root, &node, NULL)) request->root = NULL;
}

bool request_read(struct request *request, const struct arguments *arguments, struct error *error) {
    request->arguments = arguments;
    request->output = arguments_value(arguments, "output");
    request->render.table = arguments_value(arguments, "table");
    request->render.unfold = arguments_value(arguments, "unfold");
    read_root(request);
    const char *unit = setting(request, "units", "config.fsdp_mem_tracker_units");
    const char *format = arguments_value(arguments, "format"), *device_text = arguments_value(arguments, "device");
    unsigned device;
    if (device_text && !device_parse(device_text, &device))
        return error_set(error, "unknown device '%s'; devices are cpu and cuda:N", device_text);
    if (device_text) request->device = (int)device;
    return (!unit || unit_parse(unit, &request->render.unit, error)) &&
           (!format || format_parse(format, &request->render.format, error)) && read_depth(request, error) &&
           request_number(request, "rank", 0, &request->rank, error) &&
           request_number(request, "attempt", 0, &request->attempt, error) && read_iterations(request, error);
}
