"""Pipeline schedules on two real ranks, and in theory."""

import pytest

from distributed import on_two_ranks
from support import only, report, run


def stages(record, name):
    return sorted(on_two_ranks(record, name).report("pipeline")["pipeline"], key=lambda row: row["stage"])


@pytest.mark.parametrize(
    ("name", "schedule", "held"),
    [("GPipe", "gpipe", [6, 6]), ("Kept", "1f1b", [2, 1]), ("Interleaved", "interleaved", [4, 3, 2, 1])],
)
def test_stages_hold_what_theory_says(record, name, schedule, held):
    rows = stages(record, name)
    assert [row["peak_activations_per_stage"] for row in rows] == [row["theory"] for row in rows] == held
    assert {(row["schedule"], row["num_stages"], row["num_microbatches"]) for row in rows} == {(schedule, len(held), 6)}
    assert [row["rank"] for row in rows] == [index % 2 for index in range(len(held))]


def test_bytes_in_flight_are_those_of_the_microbatches_held(record):
    """A block saves its norm's output and two tensors of four times the width; then come its output and the stage's."""
    one = (1 + 4 + 4 + 1 + 1) * on_two_ranks(record, "GPipe").truth["activation"]
    statistics = 2 * 32 * 4  # the norm's mean and deviation, for each row
    for name, held in ("GPipe", 6), ("Kept", 2):
        assert stages(record, name)[0]["peak_activation_bytes"] == held * (one + statistics)


def test_another_schedule_is_measured_under_its_own_name(record):
    rows = stages(record, "ZeroBubble")
    assert [(row["schedule"], row["theory"]) for row in rows] == [("InterleavedZeroBubble", None)] * 4
    assert all(1 < row["peak_activations_per_stage"] < 6 for row in rows)


def test_the_last_stage_grows_by_kept_outputs_and_not_by_activations(record):
    case = on_two_ranks(record, "Kept")
    few, many = stages(record, "Kept")[1], stages(record, "KeptMore")[1]
    assert (few["kept_outputs"], many["kept_outputs"]) == (6 * case.truth["output"], 12 * case.truth["output"])
    assert few["merged_outputs"] == few["kept_outputs"]
    assert few["peak_activation_bytes"] == many["peak_activation_bytes"]
    finding = only(case.report("pipeline")["findings"], finding="pipeline_kept_outputs", rank=1)
    assert "return_outputs=False" in finding["remedy"]


def test_a_pipeline_that_drops_its_outputs_raises_no_alarm(record):
    tables = on_two_ranks(record, "Dropped").report("pipeline")
    assert [row["kept_outputs"] for row in tables["pipeline"]] == [0, 0]
    assert not tables["findings"]


def test_a_run_with_no_pipeline_has_no_rows(record):
    assert on_two_ranks(record, "Blocks").report("pipeline")["pipeline"] == []


def test_theory_needs_no_trace():
    rows = report("pipeline", "--stages", 4, "--microbatches", 8)["pipeline"]
    held = {row["schedule"]: [] for row in rows}
    for row in rows:
        held[row["schedule"]].append(row["peak_activations_per_stage"])
    assert held == {"gpipe": [8] * 4, "1f1b": [4, 3, 2, 1], "interleaved": [4, 3, 2, 1]}
    assert {row["peak_activation_bytes"] for row in rows} == {None}
    assert "32 over all stages" in run("memreport", "pipeline", "--stages", 4, "--microbatches", 8).stdout


def test_theory_says_when_stages_cannot_be_interleaved():
    assert (
        "3 stages cannot be split 2 to a rank" in run("memreport", "pipeline", "--stages=3", "--microbatches=6").stdout
    )


@pytest.mark.parametrize(
    "arguments", [(), ("--stages=4",), ("--stages=0", "--microbatches=4"), ("--stages=4", "--microbatches=99999999")]
)
def test_bad_theory_is_refused(arguments):
    done = run("memreport", "pipeline", *arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("memreport: ")
