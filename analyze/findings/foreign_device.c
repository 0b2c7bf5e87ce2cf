/* Memory that a rank holds on another rank's device. */
#include "analyze/findings/internal.h"
#include "analyze/measure/ranks/placement.h"

static void find(struct adviser *adviser) {
    const struct scope *scope = adviser->scope;
    const struct process *process = scope->process, *host = placement_host_of(process, scope->device);
    if (!host || !scope->levels->peak_allocated) return;
    struct replay *replay = replay_open_after(process, scope->levels->peak.position);
    struct groups lines = {0};
    groups_gather(&lines, process, replay_moment(replay), scope->device, NODE_NONE, GROUP_BY_LINE);
    bool placed = lines.count && lines.items[0].frame;
    struct finding *finding = adviser_bound(adviser, scope->levels->peak_allocated);
    finding->title = text_format("Rank %d works on %s, but holds up to %s on %s, which is rank %d's%s%s", process->rank,
                                 device_name(placement_own_device(process)),
                                 size_text(scope->levels->peak_allocated, adviser->unit).text,
                                 device_name(scope->device), host->rank, placed ? ", from " : "",
                                 placed ? phrase_group_line(process, &lines.items[0]).text : "");
    finding->change = memory_string(
        "Give torch.load() a map_location, and call torch.cuda.set_device() before anything uses \"cuda\". Each such "
        "rank also opens a CUDA context there, which these figures leave out.");
    array_clear(&lines);
    replay_close(replay);
}

const struct waste foreign_device_waste = {"foreign_device", find, EVIDENCE_PLACEMENT};
