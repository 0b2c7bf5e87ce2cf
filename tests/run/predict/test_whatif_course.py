"""Each special case of a prediction, against a rerun. A peak hides most errors, so these compare a whole step."""

import cases
import pytest
from cases import Case, batch, checkpointing, pipeline, sharded_pipeline, sharding, together, undoing, unseen
from reruns import folder_with

import trace_reader
from support import MIB

pytestmark = pytest.mark.slow

STEP_END = 17
SMALLEST = {"cpu": 16 << 10, "cuda": 128 << 10}  # below these, scalars and kernels' scratch come in any order
GENERATOR_STATE = 5056  # a recomputation keeps a second one, which is not predicted


def cpu(model="plain", **fields):
    return {"model": model, **fields}


def cuda(model="plain", **fields):
    return {"model": model, "device": "cuda", **fields}


def keeping_nothing(run):
    return checkpointing(run, 1, offload=True, recompute=False)


EMPTIES_CACHE = "import torch\nmodel.head.register_forward_pre_hook(lambda *_: torch.cuda.empty_cache())"
HOLDS_BLOCKS = """import os, torch
os.environ['NO_GPU_LAG'] = '3'
side = torch.cuda.Stream()
def use_on_side(*_):
    torch.empty(30 << 20, dtype=torch.uint8, device='cuda').record_stream(side)
for layer in model.layers:
    layer.register_forward_hook(use_on_side)"""
STRANDS_CACHE = """import torch
with torch.cuda.stream(torch.cuda.Stream()):
    torch.empty(900 << 20, dtype=torch.uint8, device='cuda')"""
SURVIVES_FAILURE = """import contextlib, torch
def ask_too_much(*_):
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(2 << 30, dtype=torch.uint8, device='cuda')
model.head.register_forward_pre_hook(ask_too_much)"""

# Each has the most bytes by which the level may be out after any allocation.
COURSES = {
    "batch: squares and offsets, from two traces": (batch(cpu("contrastive"), 3, other=2), 0),
    "batch: the nearer trace has the right operators": (batch(cpu("contrastive"), 16, other=8), 0),
    "batch: from two larger traces": (batch(cpu("contrastive", batch=6), 16, other=8), 0),
    "batch: position biases are shared": (batch(cpu("biased"), 16), 153_732),
    "batch: generators' states are fixed": (batch(cpu(every=1), 16), 36),
    "batch: a convolutional model, from two traces": (batch(cpu("resnet"), 16, other=2), 0),
    "layers: blocks inside groups": (checkpointing(cpu("grouped"), 1), GENERATOR_STATE),
    "layers: every other block inside groups": (checkpointing(cpu("grouped"), 2), GENERATOR_STATE),
    "layers: parts are checkpointed, and wholes sharded": (
        together(sharding(cuda(), 4), checkpointing(cuda(), 1, suffix=".up")),
        0,
    ),
    "checkpointing: under autocast": (checkpointing(cuda("llama", precision="autocast"), 2), 0),
    "checkpointing: attention in Python": (checkpointing(cuda("biased", precision="autocast"), 1), 0),
    "checkpointing: inferred, under autocast": (unseen(checkpointing(cuda(precision="autocast"), 1)), 0),
    "checkpointing: inferred, on a decoder": (unseen(checkpointing(cpu("llama"), 1)), 737_280),
    "offloading: inputs": (checkpointing(cuda(), 1, offload=True), 0),
    "offloading: inferred inputs": (unseen(checkpointing(cuda(), 1, offload=True)), 0),
    "offloading: a broadcast mask": (keeping_nothing(cuda("llama")), 0),
    "offloading: views": (keeping_nothing(cuda("biased")), 0),
    "undoing: a decoder": (undoing(cpu("llama"), 1), 0),
    "undoing: under autocast": (undoing(cuda("llama", precision="autocast"), 2), 0),
    "undoing: offloaded inputs": (undoing(cuda(), 1, offload=True), 0),
    "sharding: prefetching in the backward pass": (sharding(cuda(), 4), 0),
    "sharding: padded rows": (sharding(cuda(), 3), 22_528),
    "sharding: other padding": (sharding(cuda(shard=4), 3), 10_240),
    "pipeline: a received residual": (pipeline(cuda(), "1f1b", 2, 4), 5632),
    "pipeline: interleaved": (pipeline(cuda(), "interleaved", 2, 4), 6144),
    "pipeline: sharded": (sharded_pipeline(cuda(), "1f1b", 2, 4, 4), 8 * MIB),
}
# Where the order of allocations is not predicted, or not in question: the most bytes by which each peak may be out.
PEAKS = {
    "batch: a convolution unfolds one sample": (batch(cuda("convolutional"), 16), 0, 0),
    "batch: casts of weights are fixed": (batch(cuda(precision="autocast"), 16), 0, 0),
    "batch: a saved mask grows by itself": (together(batch(cuda("llama"), 8), keeping_nothing(cuda("llama"))), 0, 0),
    "offloading: inferred, with no recomputation": (unseen(keeping_nothing(cuda())), 0, 0),
    "undoing: reentrant": (undoing(cuda(), 1, style="reentrant"), 0, 0),
    "undoing: inferred, before a frozen matrix": (unseen(undoing(cuda("frozen"), 1)), 0, 0),
    "sharding: from DDP": (Case(cuda(ddp=4, steps=1), {"ddp": None, "shard": 4}, "--shard 4"), 0, 0),
    "sharding: accumulated gradients": (
        together(sharding(cuda(accumulate=2, batch=1), 4), checkpointing(cuda(), 1)),
        98_304,
        0,
    ),
    "pipeline: uneven stages": (pipeline(cuda(), "gpipe", 3, 3), 1024, 0),
    "pipeline: tied weights": (pipeline(cuda("tied"), "1f1b", 2, 4), 391_680, 0),
    "allocator: empty_cache": (Case(cuda(code=EMPTIES_CACHE), {}, ""), 0, 0),
    "allocator: empty_cache, in a rewritten run": (checkpointing(cuda(code=EMPTIES_CACHE), 2), 0, 0),
    "allocator: record_stream": (Case(cuda(code=HOLDS_BLOCKS), {}, ""), 0, 0),
    "allocator: record_stream, in a rewritten run": (Case(cuda(code=HOLDS_BLOCKS), {}, "--checkpoint none"), 0, 0),
}
# Runs that had to give their cache back. With more room they would have kept it.
SQUEEZED = {
    "nearly full": Case(cuda(capacity_mib=1500, code=STRANDS_CACHE), {"capacity_mib": None}, "--budget 80GiB"),
    "out of memory": Case(
        cuda(capacity_mib=2000, code=SURVIVES_FAILURE), {"capacity_mib": None, "code": None}, "--budget 80GiB"
    ),
}
GLOO = sharding(cpu(), 2)


@pytest.fixture(scope="module")
def folder(record):
    every = [case for case, *_ in [*COURSES.values(), *PEAKS.values()]] + [*SQUEEZED.values(), GLOO]
    return folder_with(record, [run for case in every for run in case.runs])


def last_step(trace, process, device):
    """The size of each allocation, and the level after it."""
    steps, live, level = [[]], {}, 0
    for event in trace_reader.events(trace, process):
        if event.kind == STEP_END:
            steps.append([])
        elif event.device == (device == "cuda") and event.kind == trace_reader.FREE:
            level -= live.pop(event.address, 0)
        elif event.device == (device == "cuda") and event.kind == trace_reader.ALLOCATE:
            live[event.address] = event.size
            level += event.size
            if event.size >= SMALLEST[device]:
                steps[-1].append((event.size, level))
    return steps[-2]


def last_steps(folder, case, predicted, ranks=None):
    """The predicted one and the real one, for each rank."""
    case.predict(folder, "-o", predicted)
    device = case.recorded.get("device", "cpu")
    reruns = cases.files(folder, case.rerun, "zst")[:ranks]
    return [(last_step(predicted, rank, device), last_step(rerun, 0, device)) for rank, rerun in enumerate(reruns)]


@pytest.mark.parametrize("name", COURSES)
def test_every_allocation_reaches_the_reruns_level(folder, tmp_path, name):
    case, allowed = COURSES[name]
    steps = last_steps(folder, case, tmp_path / "predicted.zst")
    errors = [
        abs(ours[1] - theirs[1]) for predicted, real in steps for ours, theirs in zip(predicted, real, strict=True)
    ]
    assert max(errors) <= allowed


@pytest.mark.parametrize("name", PEAKS)
def test_both_peaks_are_the_reruns(folder, name):
    case, allocated, reserved = PEAKS[name]
    assert case.bytes_out(folder) <= allocated
    assert case.bytes_out(folder, "reserved") <= reserved


def test_gloo_copies_each_buffer(folder, tmp_path):
    """Its own thread allocates and frees the copies, so only their sizes are the same in every run."""
    [(predicted, real)] = last_steps(folder, GLOO, tmp_path / "predicted.zst", ranks=1)
    assert sorted(size for size, _ in predicted) == sorted(size for size, _ in real)


@pytest.mark.parametrize("flags", ["", "--checkpoint none"])
@pytest.mark.parametrize("name", SQUEEZED)
def test_a_release_that_a_small_device_forced_is_not_repeated_on_a_large_one(folder, name, flags):
    case = together(SQUEEZED[name], Case({}, {}, flags))
    assert not cases.ran_out(folder, case.recorded)
    assert case.bytes_out(folder, "reserved") == 0
