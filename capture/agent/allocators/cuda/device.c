/* What a device says of itself. The runtime is asked only about the current device, and only if PyTorch has used it:
 * anything else would create a context. */
#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/blocks.h"
#include "formats/event/facts.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_PROCESSES = 128, MOST_FIELDS = 6, PAIR_BYTES = 32 };

static api_get_device *get_device;
static api_memory_info *memory_info;
static api_get_properties *get_properties;
static api_get_attribute *get_attribute;
static api_get_bus_id *get_bus_id;

static struct {
    api_nvml_find *find;
    api_nvml_memory *memory;
    api_nvml_processes *processes;
} nvml;

/* The recording in which each was last so. */
static atomic_uint used[DEVICE_COUNT], measured[DEVICE_COUNT];

struct sample {
    struct record_field fields[MOST_FIELDS];
    size_t count;
    char others[MOST_PROCESSES * PAIR_BYTES];
};

void device_install(void) {
    get_device = rebind_lookup(SYMBOL_RUNTIME("GetDevice"));
    memory_info = rebind_lookup(SYMBOL_RUNTIME("MemGetInfo"));
    get_attribute = rebind_lookup(SYMBOL_RUNTIME("DeviceGetAttribute"));
    get_bus_id = rebind_lookup(SYMBOL_RUNTIME("DeviceGetPCIBusId"));
    get_properties = rebind_lookup(SYMBOL_DEVICE_PROPERTIES);
}

unsigned device_current(void) {
    int index;
    if (!get_device || get_device(&index) || index < 0 || index + DEVICE_FIRST_CUDA >= DEVICE_PINNED) return DEVICE_CPU;
    return (unsigned)index + DEVICE_FIRST_CUDA;
}

static bool ask_runtime(unsigned device, size_t *free_bytes, size_t *total) {
    return memory_info && device == device_current() && !memory_info(free_bytes, total);
}

static void put_device_fact(unsigned device, const char *ending, const char *value) {
    char key[48];
    snprintf(key, sizeof key, "cuda:%u%s", device - DEVICE_FIRST_CUDA, ending);
    ring_put_fact(key, value);
}

static void put_attribute(unsigned device, const char *ending, int attribute) {
    int value;
    if (!get_attribute || get_attribute(&value, attribute, (int)device - DEVICE_FIRST_CUDA)) return;
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    put_device_fact(device, ending, text);
}

void device_note_use(unsigned device) {
    unsigned generation = recorder_generation;
    if (atomic_exchange(&used[device], generation) != generation) {
        struct api_properties properties;
        if (get_properties && !get_properties(&properties, (int)device - DEVICE_FIRST_CUDA))
            put_device_fact(device, FACT_DEVICE_NAME, properties.name);
        put_attribute(device, FACT_DEVICE_PROCESSORS, API_PROCESSORS);
        put_attribute(device, FACT_DEVICE_PROCESSOR_THREADS, API_PROCESSOR_THREADS);
    }
    size_t free_bytes, total;
    if (measured[device] == generation || !ask_runtime(device, &free_bytes, &total)) return;
    measured[device] = generation;
    char text[24];
    snprintf(text, sizeof text, "%zu", total);
    put_device_fact(device, FACT_DEVICE_CAPACITY, text);
}

static void load_nvml(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    api_nvml_init *initialise = library ? dlsym(library, "nvmlInit_v2") : NULL;
    if (!initialise || initialise()) return;
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
    nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
}

/* By its place on the bus, as NVML's numbers ignore CUDA_VISIBLE_DEVICES. */
static void *find_in_nvml(unsigned device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nvml);
    char bus_id[32];
    void *handle;
    if (!nvml.find || !get_bus_id || get_bus_id(bus_id, sizeof bus_id, (int)device - DEVICE_FIRST_CUDA)) return NULL;
    return nvml.find(bus_id, &handle) ? NULL : handle;
}

static void add_integer(struct sample *sample, const char *name, uint64_t value) {
    sample->fields[sample->count++] = (struct record_field){name, RECORD_INTEGER, .integer = (int64_t)value};
}

static void add_processes(struct sample *sample, void *handle) {
    struct api_process processes[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    if (!handle || !nvml.processes || nvml.processes(handle, &count, processes)) return;
    uint64_t ours = 0, others = 0;
    bool is_listed = false;
    char *end = sample->others;
    for (const struct api_process *process = processes; process < processes + count; process++) {
        if (process->used == ~0ULL) return;
        if (process->pid == (unsigned)getpid()) {
            is_listed = true;
            ours += process->used;
            continue;
        }
        others += process->used;
        end += sprintf(end, "%s%u:%llu", end == sample->others ? "" : ",", process->pid, process->used);
    }
    /* In a container NVML may give the host's process ids, and then there is no telling which is ours. */
    if (!is_listed) return;
    add_integer(sample, "process_used", ours);
    add_integer(sample, "others_used", others);
    sample->fields[sample->count++] = (struct record_field){"others", RECORD_TEXT, .text = sample->others};
}

static void put_sample(const char *topic, unsigned device) {
    struct sample sample = {0};
    void *handle = find_in_nvml(device);
    struct api_device_memory memory;
    size_t free_bytes, total;
    if (ask_runtime(device, &free_bytes, &total))
        memory = (struct api_device_memory){.total = total, .free = free_bytes};
    else if (!handle || !nvml.memory || nvml.memory(handle, &memory))
        return;
    add_integer(&sample, "device", device);
    add_integer(&sample, "total", memory.total);
    add_integer(&sample, "free", memory.free);
    add_processes(&sample, handle);
    ring_put_record(&(struct record){.topic = topic, .fields = sample.fields, .field_count = sample.count});
}

void device_refuse(struct event *event) {
    device_note_use(event->device);
    size_t free_bytes, total;
    if (ask_runtime(event->device, &free_bytes, &total)) {
        event->flags |= MEMORY_DEVICE_FREE;
        event->failure.device_free = free_bytes;
    }
    event->stream = streams_current(event->device);
    blocks_refused(event);
    put_sample("oom", event->device);
}

void cuda_sample_devices(void) {
    if (segments_are_being_captured()) return;
    for (unsigned device = DEVICE_FIRST_CUDA; device < DEVICE_COUNT; device++)
        if (used[device] == recorder_generation) put_sample("device", device);
}
