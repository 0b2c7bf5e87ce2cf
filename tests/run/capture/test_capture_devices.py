"""CUDA, on the stand-in runtime. The expected figures are PyTorch's own counters."""

import pytest

import trace_reader
from support import MIB, PYTHON, SCRIPTS, only, report, run

ALLOCATE, FREE, RELEASE, SEGMENT_ADD, SEGMENT_REMOVE, OUT_OF_MEMORY = range(1, 7)
HELD, EXPANDABLE = 1 << 2, 1 << 3
COUNTED = [
    "last_device",
    "normal",
    "two_streams",
    "out_of_memory",
    "out_of_memory_while_moving",
    "compiled",
    "history_recorder",
    "graph_pools",
    "expandable_segments",
]


@pytest.fixture(scope="module")
def cases(record):
    played = record.play("capture/devices.py", no_gpu=True, env={"NO_GPU_DEVICES": 3})
    assert "memcap:" not in played.stderr
    return played


def pages(ranges):
    return {page for start, size in ranges for page in range(start, start + size, 2 * MIB)}


@pytest.mark.parametrize("name", [*COUNTED, "late_start"])
def test_totals_equal_pytorchs_counters(cases, name):
    figures = "peak_allocated", "peak_reserved", "end_allocated"
    assert [cases[name].device[figure] for figure in figures] == [cases[name].truth[figure] for figure in figures]
    assert cases[name].device["exact"]


@pytest.mark.parametrize("name", COUNTED)
def test_the_segments_at_the_end_are_those_of_pytorchs_snapshot(cases, name):
    case, segments = cases[name], {}
    device = int(case.truth["device"][5:]) + 1
    for event in trace_reader.events(case.trace):
        if event.device == device and event.kind == SEGMENT_ADD:
            segments[event.address] = event.size
        elif event.device == device and event.kind == SEGMENT_REMOVE:
            for page in pages([(event.address, event.size or 1)]):
                segments.pop(page, None)
    assert pages(segments.items()) == pages(case.truth["segments"])


def test_work_on_device_2_is_shown_without_being_asked(cases):
    devices = {row["device"] for row in cases["last_device"].table("modules", "modules")}
    assert devices - {"cpu"} == {"cuda:2"}
    assert (cases["last_device"].device["name"], cases["last_device"].device["capacity"]) == (
        "Stand-in (no GPU)",
        81559 * MIB,
    )


def test_cublas_scratch_is_workspace_and_nothing_at_the_peak_is_unexplained(cases):
    assert cases["normal"].highest("workspace") > 0
    assert only(cases["normal"].summary["categories"], device="cuda:0", category="other")["at_peak"] == 0


def test_only_a_block_that_another_stream_used_is_held_until_its_release(cases):
    case = cases["two_streams"]
    assert {(event.values[2], event.subject != 0) for event in case.events(ALLOCATE)} == {
        (3 * MIB, True),
        (5 * MIB, False),
    }
    held = [event for event in case.events(FREE) if event.flags & HELD]
    assert [event.size for event in held] == [3 * MIB] * 4
    assert [event.address for event in case.events(RELEASE)] == [event.address for event in held]


def test_a_refusal_has_its_request_and_what_the_device_had_free(cases):
    case = cases["out_of_memory"]
    (event,) = case.events(OUT_OF_MEMORY)
    assert (event.size, event.values[2]) == (case.truth["requested"], case.truth["free"])
    assert only(case.table("oom", "ooms"))["outside_allocator"] == (300 + 200) * MIB


def test_a_model_that_does_not_fit_shows_the_weights_that_did(cases):
    case = cases["out_of_memory_while_moving"]
    assert [case.modules[f"Sequential.{index}"]["parameter"] for index in range(4)] == [16 * MIB] * 3 + [0]


def test_pytorchs_history_recorder_sees_the_same_allocations_at_the_same_time(cases):
    case = cases["history_recorder"]
    assert sum(event.device == 1 for event in case.events(ALLOCATE)) == case.truth["allocations"] > 0


def test_graphs_that_share_a_pool_have_its_number_on_their_segments(cases):
    case = cases["graph_pools"]
    pools = {event.address: event.values[0] for event in case.events(SEGMENT_ADD)}
    before, first, second, after = (pools[address] for address in case.truth["addresses"])
    assert before == after == 0
    assert first == second != 0


def test_a_late_start_counts_the_blocks_that_were_there(cases):
    assert cases["late_start"].device["preexisting"] == cases["late_start"].truth["preexisting"]
    assert cases["late_start"].modules["Net.embed"]["parameter"] == 512 * 128 * 4


def test_a_change_of_settings_is_recorded_and_mapped_pages_are_expandable(cases):
    case = cases["expandable_segments"]
    assert trace_reader.facts(case.trace)["allocator.settings"] == "expandable_segments:True"
    assert all(event.flags & EXPANDABLE for event in case.events(SEGMENT_REMOVE) if event.size)
    assert any(event.size for event in case.events(SEGMENT_REMOVE))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "cudaMallocAsync"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "PYTORCH_NO_CUDA_MEMORY_CACHING"),
    ],
)
def test_without_the_caching_allocator_tensors_are_recorded_with_a_warning(record, variable, value, cause):
    recording = record("capture/backends.py", no_gpu=True, env={variable: value})
    assert cause in recording.stderr.splitlines()[0]
    device = only(recording.report("summary")["devices"], device="cuda:0")
    assert (device["peak_allocated"], device["end_allocated"], device["exact"]) == (8 * MIB, 5 * MIB, False)


def test_a_late_start_without_the_caching_allocator_counts_the_older_tensors(tmp_path):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    done = run(PYTHON, SCRIPTS / "capture/backends.py", "late.zst", cwd=tmp_path, no_gpu=True, env=env)
    assert "pluggable" not in done.stderr
    device = only(report("summary", tmp_path / "late.zst")["devices"], device="cuda:0")
    assert (device["peak_allocated"], device["end_allocated"]) == (8 * MIB, 5 * MIB)


def test_no_context_is_created_on_a_device_that_the_program_does_not_use(record):
    recording = record("capture/backends.py", no_gpu=True, env={"NO_GPU_DEVICES": 3})
    assert recording.truth == {"contexts": [2], "initialized_by_import": False}


def test_a_trace_is_the_stand_ins_by_what_is_loaded_and_not_by_a_variable(cases, tmp_path):
    assert trace_reader.facts(cases["normal"].trace)["stand_in"] == "1"
    run("memcap", PYTHON, "-c", "import torch; torch.ones(8)", cwd=tmp_path, env={"NO_GPU": 1})
    assert "stand_in" not in trace_reader.facts(tmp_path / "trace.zst")
