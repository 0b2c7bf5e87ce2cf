"""Predictions against real reruns. `./dev accuracy` does the same for more architectures."""

import cases
import pytest
from cases import Case, batch, checkpointing, pipeline, shape, sharded_pipeline, sharding, together, undoing, unseen
from reruns import folder_with, trace

from support import MIB, SCRIPTS, TRACES, only, report, run

CPU = {"model": "plain"}
CUDA = {"model": "plain", "device": "cuda"}
LLAMA = {"model": "llama"}
RESNET = {"model": "resnet"}
MIXED = {"model": "llama", "device": "cuda", "precision": "autocast"}
MASKED = {"model": "llama", "device": "cuda"}  # on the stand-in it has a mask, which attention saves for every head
UNSEEN = {**LLAMA, "unseen": True}
EXPANDABLE = {"allocator": "expandable_segments:True"}
GPIPE = pipeline(CPU, "gpipe", 2, 4)

# Each case has the most that its peak may be out by, in bytes. Those of under a KiB are a few scalars.
ON_CPU = {
    "checkpointing a decoder": (checkpointing(LLAMA, 1), 0),
    "checkpointing a convolutional model": (checkpointing(RESNET, 2), 0),
    "checkpointing parts of layers": (checkpointing(LLAMA, 1, suffix=".mlp"), 0),
    "undoing checkpointing": (undoing(LLAMA, 1), 0),
    "undoing reentrant checkpointing": (undoing(LLAMA, 2, style="reentrant"), 640),
    "moving recorded checkpointing": (
        Case({**CPU, "every": 1, "style": "wrapper"}, {"every": 2}, "--checkpoint-ratio 0.5"),
        0,
    ),
    "checkpointing, with saves inferred": (unseen(checkpointing(LLAMA, 1)), 0),
    "undoing it, with saves inferred": (unseen(undoing(LLAMA, 1)), 640),
    "batch from two traces": (batch(RESNET, 16, other=2), 0),
    "batch from one trace": (batch(RESNET, 16), 20_000),  # 16,504; oneDNN's scratch depends on the processor
    "gpipe": (GPIPE, 32),
    "1f1b": (pipeline(CPU, "1f1b", 2, 4), 32),
    "interleaved, from a pipeline": (Case(GPIPE.rerun, shape("interleaved", 2, 4), "--schedule interleaved"), 32),
    "checkpointing in a pipeline": (together(GPIPE, checkpointing(CPU, 1)), 20_224),  # four states of the generator
}
# The same for the allocated peak. The reserved one is always the rerun's.
ON_STAND_IN = {
    "unchanged": (Case(CUDA, {}, ""), 0),
    "unchanged, with FSDP's streams": (Case({**CUDA, "shard": 4}, {}, ""), 0),
    "unchanged, with expandable segments": (Case({**CUDA, **EXPANDABLE}, {}, ""), 0),
    "expandable segments": (Case(CUDA, EXPANDABLE, "--allocator expandable_segments:True"), 0),
    "a limit on splitting": (Case(CUDA, {"allocator": "max_split_size_mb:24"}, "--allocator max_split_size_mb:24"), 0),
    "coarser rounding": (
        Case(CUDA, {"allocator": "roundup_power2_divisions:2"}, "--allocator roundup_power2_divisions:2"),
        0,
    ),
    "checkpointing under autocast": (checkpointing(MIXED, 2), 0),
    "undoing checkpointing": (undoing(MIXED, 2), 0),
    "offloading": (checkpointing(CUDA, 1, offload=True), 0),
    "undoing checkpointing and offloading": (undoing(CUDA, 1, offload=True), 0),
    "offloading a broadcast mask": (checkpointing(MASKED, 1, offload=True, recompute=False), 0),
    "a larger batch": (batch(CUDA, 16), 0),
    "batch and checkpointing": (together(batch(CUDA, 16, other=2), checkpointing(CUDA, 2)), 0),
    "a pipeline": (pipeline(CUDA, "1f1b", 2, 4), 1536),
    "a sharded pipeline": (sharded_pipeline(CUDA, "1f1b", 2, 4, 4), 1536),
    "sharding": (sharding(CUDA, 4), 0),
    "sharding with accumulation": (sharding({**CUDA, "accumulate": 2}, 4), 0),
    "sharding and checkpointing": (together(sharding(CUDA, 4), checkpointing(CUDA, 1)), 0),
    "half the world size": (sharding({**CUDA, "shard": 4}, 2), 0),
    "a world size that pads": (sharding({**CUDA, "shard": 4}, 3), 0),
}
GLOO = sharding(CPU, 2)


@pytest.fixture(scope="module")
def folder(record):
    every = [case for case, _ in [*ON_CPU.values(), *ON_STAND_IN.values()]] + [GLOO]
    return folder_with(record, [one for case in every for one in case.runs])


@pytest.mark.parametrize("name", ON_CPU)
def test_the_predicted_peak_is_the_reruns(folder, name):
    case, allowed = ON_CPU[name]
    assert case.bytes_out(folder) <= allowed


@pytest.mark.parametrize("name", ON_STAND_IN)
def test_both_predicted_peaks_on_the_stand_in_are_the_reruns(folder, name):
    case, allowed = ON_STAND_IN[name]
    assert case.bytes_out(folder) <= allowed
    assert case.bytes_out(folder, "reserved") == 0


def test_the_peak_under_gloo_is_the_reruns_but_for_a_buffer_that_its_thread_may_free_late(folder):
    [(predicted, real)] = GLOO.peaks(folder)
    largest_unit = 4 * (2 * 600 * 96 + 600)  # the embedding and the head
    assert 0 <= real - predicted <= 32 + largest_unit


def test_a_prediction_says_when_it_infers_what_layers_save(folder):
    for path, infers in (trace(folder, LLAMA), False), (trace(folder, UNSEEN), True), (TRACES / "format-1.zst", True):
        assert ("inferred" in run("memreport", "whatif", path, "--checkpoint", "uniform").stdout) == infers


@pytest.mark.slow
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
