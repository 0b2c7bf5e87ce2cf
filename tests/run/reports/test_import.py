"""PyTorch's own dumps, read as traces."""

import copy
import csv
import gzip
import json
import pickle
import pickletools
import random
import subprocess

import pytest

from dump_support import categories, device, recorded, refusal, saved
from handmade_dumps import (
    MIB,
    STACKS,
    START,
    block,
    entry,
    frames,
    main_at,
    memory,
    segment,
    snapshot,
    span,
    training_profile,
    training_snapshot,
)
from support import only, report, run


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def test_real_dumps_have_their_listed_peaks(dumps):
    with (dumps / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    assert rows
    for row in rows:
        found = device(dumps / row["file"], name=row["device"])
        if row["peak_allocated"]:
            assert (found["peak_allocated"], found["exact"]) == (int(row["peak_allocated"]), True), row["file"]
        else:
            assert not found["exact"], row["file"]


def test_a_snapshot_has_the_peaks_that_pytorch_counted(record):
    recording = recorded(record)
    found = device(recording.trace.parent / "snapshot.pickle")
    truth = recording.truth
    assert (found["peak_allocated"], found["peak_reserved"]) == (truth["peak_requested"], truth["peak_reserved"])
    assert (found["end_allocated"], found["size_basis"]) == (truth["end_requested"], "requested")
    assert found["peak_iteration"] == 13


def test_a_snapshot_of_training_shows_parameters_state_and_steps(record):
    recording = recorded(record)
    path = recording.trace.parent / "snapshot.pickle"
    found = categories(path)
    assert (found["parameter"], found["optimizer"]) == (recording.truth["parameters"], 2 * found["parameter"])
    assert found["input"] == 8192 * 512 * 4
    process = only(report("summary", path)["processes"])
    assert (process["iterations"], process["out_of_memory_events"]) == (40, 1)
    assert "Ignored" not in run("memreport", path).stdout


def test_a_profiler_trace_has_pytorchs_peak_and_its_modules(record):
    recording = recorded(record)
    path = recording.trace.parent / "profile.json"
    assert device(path)["peak_allocated"] == recording.truth["peak_profiled"]
    modules = report("modules", path, "--depth", "all", "--device", "cuda:0")["modules"]
    assert only(modules, module="Recommender")["calls"] == 2
    assert only(modules, module="Recommender.Projector_0.Linear_0")["calls"] == 2
    peaks = {row["category"]: row["peak"] for row in report("summary", path, "--device", "cuda:0")["categories"]}
    assert (peaks["gradient"], peaks["optimizer"]) == (recording.truth["parameters"], 2 * peaks["gradient"])


def test_phases_categories_and_modules_are_inferred_from_stacks(tmp_path):
    path = saved(tmp_path, training_snapshot())
    found = device(path)
    assert (found["peak_allocated"], found["peak_iteration"], found["peak_phase"]) == (57 * MIB, 2, "backward")
    sizes = {"parameter": 8, "optimizer": 16, "input": 1, "activation": 24, "gradient": 8}
    assert categories(path) == {name: size * MIB for name, size in sizes.items()}
    modules = report("modules", path)["modules"]
    assert only(modules, module="net@20")["at_peak"] == 24 * MIB
    assert only(modules, module="net@20.linear@7")["calls"] == 3
    assert "inferred" in run("memreport", path).stdout


def test_an_optimizer_that_allocates_only_once_still_ends_iterations(tmp_path):
    dump = training_snapshot(5)
    steps = [
        item for item in dump["device_traces"][0] if item["size"] == 8 * MIB and item["addr"] % (16 * MIB) == 9 * MIB
    ]
    dump["device_traces"][0] = [item for item in dump["device_traces"][0] if item not in steps]
    rows = report("iterations", saved(tmp_path, dump))["iterations"]
    assert [row["iteration"] for row in rows] == [0, 1, 2, 3, 4, 5]


def test_a_result_kept_from_each_step_is_no_input(tmp_path):
    dump = training_snapshot(4)
    history = dump["device_traces"][0]
    for place in [index for index, item in enumerate(history) if item["frames"] is STACKS["input"]][:0:-1]:
        history.insert(place, entry("alloc", 100 + 3 * place, 3, frames=frames(main_at(30))))
    found = categories(saved(tmp_path, dump))
    assert (found["input"], found["other"]) == (MIB, 9 * MIB)


def test_frames_of_the_interpreter_itself_are_no_lines(tmp_path):
    stack = frames(("/usr/bin/launch", "main", 4), ("/usr/bin/python3.12", "main", 4224), ("/opt/a", "at::empty()", 9))
    live = report("live", saved(tmp_path, snapshot([entry("alloc", 0, 1, frames=stack)])))["live"]
    assert only(live)["file"] == "/usr/bin/launch"


def test_annotations_mark_steps_where_there_are_no_stacks(tmp_path):
    entries = [entry("alloc", 0, 1), entry("alloc", 1, 2), entry("alloc", 3, 4), entry("free_completed", 3, 4)]
    marks = [("START", 1), ("END", 3)]
    notes = [{"name": "Optimizer.step#Adam.step", "stage": stage, "time_us": START + time} for stage, time in marks]
    path = saved(tmp_path, snapshot(entries, external_annotations=notes))
    assert device(path)["peak_phase"] == "optimizer"
    assert categories(path) == {"other": MIB, "optimizer": 2 * MIB, "temporary": 4 * MIB}


def unbatched(dump):
    """As PyTorch's C++ pickler writes: each list is appended in one go."""

    class Pickler(pickle._Pickler):
        _BATCHSIZE = 1 << 30

    class Sink(bytearray):
        write = bytearray.extend

    sink = Sink()
    Pickler(sink, 2).dump(dump)
    return bytes(sink)


ENCODINGS = {
    **{f"protocol {number}": lambda dump, number=number: pickle.dumps(dump, number) for number in (2, 3, 4, 5)},
    "optimised": lambda dump: pickletools.optimize(pickle.dumps(dump)),
    "nothing shared": lambda dump: pickle.dumps(json.loads(json.dumps(dump))),
    "unbatched": unbatched,
    "wrapped": lambda dump: pickle.dumps({"step": 1 << 80, "loss": 0.5, "tags": {b"a"}, "snapshot": dump}, 4),
    "gzip": lambda dump: gzip.compress(pickle.dumps(dump)),
    "zstd": lambda dump: zstd(pickle.dumps(dump)),
    "zstd in gzip": lambda dump: gzip.compress(zstd(pickle.dumps(dump))),
    "two gzip members": lambda dump: gzip.compress(pickle.dumps(dump)[:99]) + gzip.compress(pickle.dumps(dump)[99:]),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_how_a_snapshot_was_saved_changes_nothing(tmp_path, encoding):
    dump = training_snapshot(1400 if encoding == "unbatched" else 90)
    (tmp_path / "again").write_bytes(ENCODINGS[encoding](dump))
    assert report("summary", tmp_path / "again") == report("summary", saved(tmp_path, dump))


@pytest.mark.parametrize("dump", [training_snapshot(), training_profile()], ids=["snapshot", "profile"])
def test_a_dump_and_its_trace_come_through_a_pipe(tmp_path, dump):
    path = saved(tmp_path, dump)
    run("memreport", "export", path, "--to", "trace", "-o", tmp_path / "trace")
    for command in (f"cat {path}", f"gzip -c {path}", f"cat {tmp_path}/trace", f"zstd -c {tmp_path}/trace"):
        piped = run("sh", "-c", f"{command} | memreport - --format json")
        assert json.loads(piped.stdout)["devices"] == report("summary", path)["devices"]


def test_addresses_and_streams_of_over_eight_bytes_are_read(tmp_path):
    far = {"addr": (1 << 64) - 4096, "stream": 1 << 63}
    entries = [entry("alloc", 0, 3, **far), entry("free_completed", 0, 3, **far), entry("alloc", 0, 2)]
    found = device(saved(tmp_path, snapshot(entries)))
    assert (found["peak_allocated"], found["end_allocated"]) == (3 * MIB, 2 * MIB)


def test_memory_older_than_the_history_is_live_from_the_start(tmp_path):
    entries = [entry("alloc", 20, 1), entry("free_completed", 0, 7), entry("alloc", 0, 2)]
    blocks = [block(0, 2), block(10, 5), block(20, 1), block(21, 3, "active_pending_free")]
    found = device(saved(tmp_path, snapshot(entries, [segment(0, 32, blocks)])))
    assert (found["peak_allocated"], found["preexisting"], found["end_allocated"]) == (13 * MIB, 12 * MIB, 8 * MIB)


def test_a_block_leaves_when_its_free_completes_and_ties_keep_their_order(tmp_path):
    actions = [("alloc", 0, 4), ("free_requested", 0, 4), ("alloc", 4, 2), ("free_completed", 0, 4), ("alloc", 8, 3)]
    entries = [entry(*action, time_us=START) for action in actions]
    assert device(saved(tmp_path, snapshot(entries)))["peak_allocated"] == 6 * MIB


def test_a_history_that_skips_completions_frees_on_request(tmp_path):
    entries = [entry(action, place, 1) for place in range(40) for action in ("alloc", "free_requested")]
    assert device(saved(tmp_path, snapshot(entries)))["peak_allocated"] == MIB


def test_reserved_memory_is_followed_back_through_merges_and_splits(tmp_path):
    entries = [entry("segment_free", 100, 50), entry("segment_map", 0, 4), entry("segment_map", 4, 8)]
    entries += [entry("segment_unmap", 2, 4), entry("snapshot", 0, 999), entry("alloc", 0, 1)]
    ranges = [segment(0, 2, [block(0, 1)], is_expandable=True), segment(6, 6, is_expandable=True), segment(40, 2)]
    found = device(saved(tmp_path, snapshot(entries, ranges)))
    assert (found["peak_reserved"], found["peak_allocated"]) == (52 * MIB, MIB)


def test_a_failure_on_another_device_needs_no_address_frames_or_time(tmp_path):
    entries = [entry("alloc", 0, 4), entry("oom", None, 9, device_free=MIB), entry("alloc", 4, 1)]
    for item in entries:
        del item["frames"]
    path = saved(tmp_path, {"segments": [], "device_traces": [[], [], entries]})
    assert device(path, name="cuda:2")["peak_time"] is None
    failure = only(report("oom", path)["ooms"])
    assert (failure["device"], failure["requested"], failure["allocated"]) == ("cuda:2", 9 * MIB, 4 * MIB)


def test_unknown_keys_and_actions_are_ignored_and_counted(tmp_path):
    dump = snapshot(
        [entry("alloc", 0, 4, novelty=[{"a": 1}]), entry("teleport", 4, 9), entry("teleport", 4, 9)], extra=1
    )
    path = saved(tmp_path, dump)
    assert device(path)["peak_allocated"] == 4 * MIB
    assert "Ignored 4 unknown keys and actions" in run("memreport", path).stdout


def test_a_bare_list_of_old_segments_is_a_snapshot(tmp_path):
    history = [{"addr": 0, "real_size": 1000, "frames": [{"filename": "old.py", "name": "f", "line": 3}]}]
    blocks = [
        {"size": 1024, "state": "active_allocated", "history": history},
        {"size": 512, "state": "active_allocated"},
    ]
    path = saved(tmp_path, [segment(0, 2, blocks)])
    assert device(path)["peak_allocated"] == 1512
    assert only(report("live", path)["live"], file="old.py")["bytes"] == 1000
    assert "no memory events" in run("memreport", path).stdout


def test_a_history_at_odds_with_itself_is_marked_inexact(tmp_path):
    assert not device(saved(tmp_path, snapshot([entry("alloc", 0, 4), entry("alloc", 0, 2)])))["exact"]


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_names_a_function_is_refused_and_not_run(tmp_path, protocol):
    class Caller:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "dump").write_bytes(pickle.dumps(training_snapshot() | {"note": Caller()}, protocol))
    assert "names a class or function" in refusal(tmp_path / "dump")
    assert not (tmp_path / "ran").exists()


def test_profiler_events_are_put_in_time_order_whatever_their_ids(tmp_path):
    dump = training_profile()
    expected = report("summary", saved(tmp_path, dump))
    found = only(expected["devices"])
    assert (found["peak_allocated"], found["preexisting"], found["name"]) == (58 * MIB, 30 * MIB, "Test GPU")
    assert (found["peak_phase"], found["peak_module"], found["exact"]) == ("backward", "Net.Linear_0", True)
    random.Random(1).shuffle(dump["traceEvents"])
    for event in dump["traceEvents"]:
        event |= {"pid": "1", "tid": f"thread {event['tid']}", "ts": event["ts"] + START}
    assert report("summary", saved(tmp_path, dump)) == expected


def test_without_module_events_a_profile_still_has_phases(tmp_path):
    dump = training_profile()
    dump["traceEvents"] = [event for event in dump["traceEvents"] if "nn.Module" not in event["name"]]
    dump["traceEvents"] += [span(2, 3, "aten::uniform_", "cpu_op", **{"Sequence number": 5}), memory(3, 100, 10, 30)]
    path = saved(tmp_path, dump)
    assert categories(path) == {"input": 10 * MIB, "other": 20 * MIB, "activation": 20 * MIB, "gradient": 8 * MIB}
    assert "with_stack=True" in run("memreport", path).stdout


def test_totals_that_move_with_no_event_are_followed(tmp_path):
    events = [memory(1, 0, 2, 12), memory(2, 2, 1, 40), memory(3, 0, -2, 5), memory(4, 0, 99, 5, "[OutOfMemory]")]
    path = saved(tmp_path, events)
    found = device(path)
    assert (found["peak_allocated"], found["end_allocated"], found["exact"]) == (40 * MIB, 5 * MIB, True)
    assert only(report("oom", path)["ooms"])["requested"] == 99 * MIB


@pytest.mark.parametrize(("kind", "index", "name"), [(0, -1, "cpu"), (1, 3, "cuda:3"), (6, 0, "cuda:0")])
def test_cpu_cuda_and_rocm_are_told_apart(tmp_path, kind, index, name):
    events = [memory(1, 0, 2, 2, **{"Device Type": kind, "Device Id": index})]
    assert device(saved(tmp_path, events), name=name)["peak_allocated"] == 2 * MIB


def test_merged_profiles_are_separate_processes(tmp_path):
    first = training_profile()["traceEvents"]
    second = [copy.deepcopy(event) | {"pid": 2} for event in first]
    assert [row["peak_allocated"] for row in report("summary", saved(tmp_path, first + second))["devices"]] == [
        58 * MIB
    ] * 2


def test_a_profile_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path):
    (tmp_path / "cut").write_text(json.dumps(training_profile())[:-40])
    found = device(tmp_path / "cut")
    assert (found["peak_allocated"], found["exact"]) == (58 * MIB, False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"hello\n", "not a memcap trace"),
        (b"PK\3\4....", "zip archive"),
        (gzip.compress(b"hello"), "not a memcap trace"),
        (pickle.dumps({"weights": [1.0]}), "no memory snapshot"),
        (pickle.dumps(training_snapshot())[:-200], "cut short"),
        (gzip.compress(pickle.dumps(training_snapshot()))[:-200], "cut short"),
        (pickle.dumps(snapshot([])), "no memory events"),
        (b'{"a": 1}', "no 'traceEvents'"),
        (b"{a: 1}", "not valid JSON"),
        (json.dumps({"traceEvents": [span(0, 1, "aten::add")]}).encode(), "profile_memory=True"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_gets_one_line_that_says_why(tmp_path, content, words):
    (tmp_path / "input").write_bytes(content)
    message = refusal(tmp_path / "input")
    assert words in message and str(tmp_path / "input") in message


def test_a_missing_file_and_a_directory_say_what_is_accepted(tmp_path):
    assert "snapshot" in refusal(tmp_path / "absent.zst")
    assert "directory" in refusal(tmp_path)
