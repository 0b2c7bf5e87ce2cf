"""Predictions against real reruns. `./dev accuracy` does the same for more architectures."""

import sys

import pytest

from support import MIB, SCRIPTS, TRACES, only, report, run

sys.path.insert(0, str(SCRIPTS / "whatif"))
import cases
from cases import Case, batch, checkpointing, pipeline, shape, sharded_pipeline, sharding, together, undoing

CPU = {"model": "plain"}
CUDA = {"model": "plain", "device": "cuda"}
LLAMA = {"model": "llama"}
RESNET = {"model": "resnet"}
MIXED = {"model": "llama", "device": "cuda", "precision": "autocast"}
MASKED = {"model": "llama", "device": "cuda"}  # on the stand-in it has a mask, which attention saves for every head
# Its set-up uses up all the saves that a recording has room for, so that those of its layers must be inferred.
UNSEEN = {**LLAMA, "code": "import torch\nx = torch.ones(1, requires_grad=True)\nfor _ in range(100_000): x * x"}
EXPANDABLE = {"allocator": "expandable_segments:True"}
ONE_F_ONE_B = pipeline(CPU, "1f1b", 2, 4)
GPIPE = pipeline(CPU, "gpipe", 2, 4)

# Each case has the most that it may be out by, in percent.
PEAKS = {
    "checkpointing a decoder": (checkpointing(LLAMA, 1), 0.5),
    "checkpointing a convolutional model": (checkpointing(RESNET, 2), 0.5),
    "checkpointing parts of layers": (checkpointing(LLAMA, 1, suffix=".mlp"), 0.5),
    "undoing checkpointing": (undoing(LLAMA, 1), 0.5),
    "undoing reentrant checkpointing": (undoing(LLAMA, 2, style="reentrant"), 0.5),
    "moving recorded checkpointing": (
        Case({**CPU, "every": 1, "style": "wrapper"}, {"every": 2}, "--checkpoint-ratio 0.5"),
        0.5,
    ),
    "checkpointing, with saves inferred": (checkpointing(UNSEEN, 1), 0.5),
    "undoing it, with saves inferred": (undoing(UNSEEN, 1), 0.5),
    "offloading on the stand-in": (checkpointing(CUDA, 1, offload=True), 0.5),
    "batch from two traces": (batch(RESNET, 16, other=2), 0.5),
    "batch from one trace": (batch(RESNET, 16), 3),
    "batch and checkpointing on the stand-in": (together(batch(CUDA, 16, other=2), checkpointing(CUDA, 2)), 1.5),
    "gpipe": (GPIPE, 2),
    "1f1b": (ONE_F_ONE_B, 2),
    "interleaved, from a pipeline": (Case(GPIPE.rerun, shape("interleaved", 2, 4), "--schedule interleaved"), 2),
    "checkpointing in a pipeline": (together(GPIPE, checkpointing(CPU, 1)), 2),
    "sharding with gloo": (sharding(CPU, 2), 5),
    "sharding with accumulation on the stand-in": (sharding({**CUDA, "accumulate": 2}, 4), 5),
    "another world size on the stand-in": (sharding({**CUDA, "shard": 4}, 2), 5),
    "sharding and checkpointing on the stand-in": (together(sharding(CUDA, 4), checkpointing(CUDA, 1)), 5),
}
RESERVED = {
    "unchanged": (Case(CUDA, {}, ""), 0),
    "unchanged, with FSDP's streams": (Case({**CUDA, "shard": 4}, {}, ""), 0),
    "unchanged, with expandable segments": (Case({**CUDA, **EXPANDABLE}, {}, ""), 0),
    "with expandable segments": (Case(CUDA, EXPANDABLE, "--allocator expandable_segments:True"), 0),
    "with a limit on splitting": (
        Case(CUDA, {"allocator": "max_split_size_mb:24"}, "--allocator max_split_size_mb:24"),
        0,
    ),
    "with coarser rounding": (
        Case(CUDA, {"allocator": "roundup_power2_divisions:2"}, "--allocator roundup_power2_divisions:2"),
        0,
    ),
    "with a larger batch": (batch(CUDA, 16), 2),
    "in a pipeline": (pipeline(CUDA, "1f1b", 2, 4), 2),
    "in a sharded pipeline": (sharded_pipeline(CUDA, "1f1b", 2, 4, 4), 2),
    "at another world size": (sharding({**CUDA, "shard": 4}, 3), 2),
    "with sharding": (sharding(CUDA, 4), 2),
}
# With the saves recorded, these predict every allocation and free of the rerun.
EXACT = {
    "checkpointing under autocast": checkpointing(MIXED, 2),
    "undoing checkpointing": undoing(MIXED, 2),
    "undoing it and offloading": undoing(CUDA, 1, offload=True),
    "offloading a broadcast mask": checkpointing(MASKED, 1, offload=True, recompute=False),
}


@pytest.fixture(scope="module")
def folder(record):
    folder = record.folder_for("whatif/runs.py")
    every = [case for case, _ in [*PEAKS.values(), *RESERVED.values()]] + list(EXACT.values())
    cases.record(folder, [one for case in every for one in case.runs])
    return folder


def trace(folder, recorded):
    return cases.files(folder, recorded, "zst")[0]


@pytest.mark.parametrize("name", PEAKS)
def test_the_predicted_peak_is_the_reruns(folder, name):
    case, allowed = PEAKS[name]
    assert abs(case.error(folder)) <= allowed


@pytest.mark.parametrize("name", RESERVED)
def test_predicted_reserved_memory_on_the_stand_in_is_the_reruns(folder, name):
    case, allowed = RESERVED[name]
    assert abs(case.error(folder, "reserved")) <= allowed


@pytest.mark.parametrize("name", EXACT)
def test_with_recorded_saves_both_peaks_on_the_stand_in_are_the_reruns_to_the_byte(folder, name):
    assert (EXACT[name].error(folder), EXACT[name].error(folder, "reserved")) == (0, 0)


def test_a_prediction_says_when_it_infers_what_layers_save(folder):
    for path, infers in (trace(folder, LLAMA), False), (trace(folder, UNSEEN), True), (TRACES / "format-1.zst", True):
        assert ("inferred" in run("memreport", "whatif", path, "--checkpoint", "uniform").stdout) == infers


def test_a_key_value_cache_stays_under_offloading_and_is_named_under_checkpointing(folder):
    cached = {**MASKED, "code": "model.config.use_cache = True"}
    case = checkpointing(cached, 1, offload=True, recompute=False)
    cases.record(folder, case.runs)
    assert case.error(folder) == 0
    assert "use_cache=False" in run("memreport", "whatif", trace(folder, cached), "--checkpoint", "uniform").stdout


def test_a_prediction_opens_in_other_reports_and_says_what_it_is(folder, tmp_path):
    predicted = tmp_path / "predicted.zst"
    rows = report("whatif", trace(folder, MIXED), "--checkpoint", "uniform", "--shard", 4, "-o", predicted)["whatif"]
    row, summary = only(rows, device="cuda:0"), report("summary", predicted)
    device = only(summary["devices"], device="cuda:0")
    assert (device["peak_allocated"], device["peak_reserved"]) == (row["predicted_peak"], row["predicted_reserved"])
    assert not device["exact"]
    assert any("Predicted" in note["text"] for note in summary["notes"])
    assert "peak_recompute" in {state["state"] for state in report("states", predicted, "--depth", "all")["states"]}


def test_a_predicted_pipeline_holds_what_its_schedule_does(folder, tmp_path):
    predicted = tmp_path / "predicted.zst"
    run("memreport", "whatif", trace(folder, CPU), "--stages", 4, "--microbatches", 8, "-o", predicted)
    assert [row["peak_activations_per_stage"] for row in report("pipeline", predicted)["pipeline"]] == [4, 3, 2, 1]


def test_offloading_shows_the_hosts_growth(folder):
    row = only(report("whatif", trace(folder, CUDA), "--offload-to-cpu")["whatif"], device="cuda:0")
    assert row["host_growth"] == 8 * (4 * 1024 * 512 * 4)  # each layer's input, in float32


def test_yaml_says_what_the_flags_do(folder):
    flags = ["--checkpoint-every-n-layers", 2, "--offload-to-cpu", "--batch", 8, "--budget", "2GiB"]
    from_file = report("whatif", trace(folder, CUDA), "-c", SCRIPTS / "whatif" / "settings.yaml")["whatif"]
    assert from_file == report("whatif", trace(folder, CUDA), *flags)["whatif"]
    assert only(from_file, device="cuda:0")["budget"] == 2048 * MIB


def test_a_batch_from_one_trace_is_called_an_estimate(folder):
    assert "estimate" in run("memreport", "whatif", trace(folder, RESNET), "--batch", 8).stdout
    other = trace(folder, {**RESNET, "batch": 2})
    assert "estimate" not in run("memreport", "whatif", trace(folder, RESNET), "--batch", 8, "--with", other).stdout


@pytest.mark.parametrize(("other", "words"), [(CPU, "both traces have batch size 4"), (RESNET, "another model")])
def test_a_second_trace_must_be_the_same_job_at_another_size(folder, other, words):
    done = run("memreport", "whatif", trace(folder, CPU), "--batch", 8, "--with", trace(folder, other), check=False)
    assert done.returncode == 2
    assert words in done.stderr


def test_the_output_never_replaces_the_trace(folder):
    before = trace(folder, CPU).read_bytes()
    assert run("memreport", "whatif", trace(folder, CPU), "-o", trace(folder, CPU), check=False).returncode == 2
    assert trace(folder, CPU).read_bytes() == before
