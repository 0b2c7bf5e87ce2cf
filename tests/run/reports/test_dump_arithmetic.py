"""Reports and exports of dumps that are small enough to work out by hand."""

import json
import pickle

from dump_support import categories, saved
from handmade_dumps import MIB, block, entry, frames, main_at, memory, segment, snapshot, span, training_snapshot
from support import only, report, run


def test_what_a_failed_backward_pass_leaves_is_not_called_a_gradient(tmp_path):
    def gradients(*ending):
        events = [
            span(10, 20, "nn.Module: Net_0"),
            memory(15, 0, 20, 20),
            span(40, 20, "autograd::engine::evaluate_function: MmBackward0", "cpu_op"),
            memory(45, 20, 8, 28),
            *ending,
            span(70, 10, "Optimizer.step#SGD.step", "user_annotation"),
        ]
        return categories(saved(tmp_path, {"traceEvents": events})).get("gradient", 0)

    assert gradients() == 8 * MIB
    assert gradients(memory(50, 0, 500, 28, name="[OutOfMemory]")) == 0


def test_an_old_block_that_zero_grad_frees_was_a_gradient(tmp_path):
    events = [span(10, 10, "Optimizer.zero_grad#SGD.zero_grad", "user_annotation"), memory(15, 0, -8, 22)]
    assert categories(saved(tmp_path, {"traceEvents": events}))["gradient"] == 8 * MIB


def test_a_line_that_an_edit_moved_is_no_change(tmp_path):
    def dump(name, line, size):
        moved, grown = (frames(main_at(number)) for number in (line, 1))
        entries = [entry("alloc", 0, 8, frames=moved), entry("alloc", 8, size, frames=grown)]
        return saved(tmp_path, snapshot(entries), name)

    tables = report("diff", dump("before", 20, 1), dump("after", 25, 3))
    assert [row["change"] for row in tables["lines"]] == [2 * MIB]


def test_an_empty_segment_of_a_private_pool_is_not_releasable(tmp_path):
    used = segment(0, 20, [block(0, 20)])
    empty = segment(20, 20, [block(20, 20, "inactive")])
    private = segment(40, 40, [block(40, 40, "inactive")], segment_pool_id=(0, 1))
    tables = report("segments", saved(tmp_path, snapshot([], [used, empty, private])))
    assert sum(row["releasable"] for row in tables["segments"]) == 20 * MIB


def test_a_rest_too_small_to_split_off_is_part_of_its_block(tmp_path):
    whole = {**block(0, 20), "requested_size": 39 * MIB // 2}
    tables = report("segments", saved(tmp_path, snapshot([], [segment(0, 20, [whole])])))
    assert only(tables["segments"])["allocated"] == 20 * MIB


def test_an_exported_snapshot_tells_small_segments_from_large_ones(tmp_path):
    segments = [segment(0, 2, [block(0, 1), block(1, 1, "inactive")]), segment(20, 20, [block(20, 20)])]
    run("memreport", "export", saved(tmp_path, snapshot([], segments)), "-o", tmp_path / "out.pickle")
    exported = pickle.loads((tmp_path / "out.pickle").read_bytes())["segments"]
    assert [one["segment_type"] for one in exported] == ["small", "large"]


def test_perfetto_lines_up_files_by_their_clocks(tmp_path):
    early, late = training_snapshot(), training_snapshot()
    for item in late["device_traces"][0]:
        item["time_us"] += 5_000_000
    files = saved(tmp_path, early, "rank0.pickle"), saved(tmp_path, late, "rank1.pickle")
    run("memreport", "export", *files, "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    first, second = (max(event["ts"] for event in events if event["pid"] == process) for process in (1, 2))
    assert second - first == 5_000_000
