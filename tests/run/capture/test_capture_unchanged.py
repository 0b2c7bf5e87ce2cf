"""Recording changes nothing that a program can observe: values, compiled graphs, warnings or tracebacks."""

import json

import pytest

from support import PYTHON, SCRIPTS, report, run

SCRIPT = "capture/unchanged.py"
COMPILED = [
    f"compile_{way}{whole}"
    for way in ("model", "each_layer", "each_layer_in_place", "hooked_model")
    for whole in ("", "_fullgraph")
] + ["compile_with_a_graph_break", "compile_the_whole_step", "compile_marks_of_memcap", "compiled_autograd"]
OTHERS = [
    "relu_in_place",
    "checkpoint_reentrant",
    "checkpoint_non_reentrant",
    "torchscript",
    "export",
    "fx",
    "func",
    "parameters_that_are_not_leaves",
    "double_backward",
    "meta_and_fake_tensors",
    "sparse_and_nested_tensors",
    "inference_mode",
    "copy_on_write",
    "view_changed_in_place",
    "copy_and_pickle",
    "lazy_and_swapped_parameters",
    "saved_tensors_of_every_kind",
    "two_threads",
    "modes_see_the_same_calls",
    "nothing_is_kept_alive",
    "tracebacks",
    "warning_that_counts_frames",
    "exception_from_a_signal_handler",
    "debugger",
    "profiler",
]


@pytest.fixture(scope="module")
def plain():
    return json.loads(run(PYTHON, SCRIPTS / SCRIPT).stdout)


@pytest.mark.parametrize("name", OTHERS)
def test_results_and_warnings_are_those_of_a_plain_run(record, plain, name):
    assert record(SCRIPT).truth[name] == plain[name]


@pytest.mark.parametrize("name", COMPILED)
def test_dynamo_makes_the_graphs_of_a_plain_run(record, plain, name):
    _, graphs = plain[name]["result"]
    assert graphs
    assert record(SCRIPT).truth[name] == plain[name]


def test_every_case_is_compared_and_the_plain_run_shows_what_is_at_stake(plain):
    assert set(plain) == {*COMPILED, *OTHERS}
    assert all("Traceback" in text for text in plain["tracebacks"]["result"])
    assert plain["warning_that_counts_frames"]["warnings"]
    assert plain["copy_on_write"]["result"] is True
    assert plain["exception_from_a_signal_handler"]["result"] == 100


def test_no_hook_fails_and_no_event_is_lost(record):
    recording = record(SCRIPT)
    assert "memcap:" not in recording.stderr
    summary = report("summary", recording.trace)
    assert [row["lost_events"] for row in summary["processes"]] == [0]
    assert [row["exact"] for row in summary["devices"]] == [True]
