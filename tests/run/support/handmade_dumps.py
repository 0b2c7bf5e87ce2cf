"""Small snapshots and profiler traces, written by hand so that their figures are plain arithmetic."""

import json
import pickle
import sys
from pathlib import Path

MIB = 1 << 20
BASE = 0x7F0000000000
START = 1_700_000_000_000_000
TORCH = "/home/ada/env/lib/python3.12/site-packages/torch/"


def frames(*places):
    """From (file, function, line), outermost first."""
    return [{"filename": file, "name": name, "line": line} for file, name, line in reversed(places)]


def main_at(line):
    return ("/home/ada/project/train.py", "main", line)


CALL = (TORCH + "nn/modules/module.py", "_call_impl", 1700)
NET = (main_at(20), CALL, ("/home/ada/project/net.py", "forward", 7))
STACKS = {
    "parameter": frames(main_at(10), (TORCH + "nn/modules/module.py", "_apply", 900)),
    "input": frames(main_at(19)),
    "net": frames(*NET),
    "linear": frames(*NET, CALL, (TORCH + "nn/modules/linear.py", "forward", 125)),
    "backward": frames(
        ("??", "torch::autograd::Engine::evaluate_function()", 0),
        ("", "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)", 0),
    ),
    "step": frames(main_at(22), (TORCH + "optim/optimizer.py", "wrapper", 480)),
}


def entry(action, offset, size, stack=None, **more):
    """An event at `offset` MiB into the device, of `size` MiB."""
    where = {} if offset is None else {"addr": BASE + offset * MIB}
    return {"action": action, **where, "size": size * MIB, "stream": 0, "frames": STACKS.get(stack, []), **more}


def block(offset, size, state="active_allocated", stack=None):
    sizes = {"size": size * MIB, "requested_size": size * MIB}
    return {"address": BASE + offset * MIB, **sizes, "state": state, "frames": STACKS.get(stack, [])}


def segment(offset, size, blocks=(), **more):
    sizes = {"address": BASE + offset * MIB, "total_size": size * MIB}
    return {"device": 0, **sizes, "stream": 0, "segment_pool_id": (0, 0), "blocks": list(blocks), **more}


def snapshot(entries, segments=(), **more):
    timed = [{"time_us": START + index, **item} for index, item in enumerate(entries)]
    return {"segments": list(segments), "device_traces": [timed], **more}


def training_snapshot(iterations=3):
    """8 MiB of weights and 16 of state. Each step has an input of 1, activations of 20 and 4, a temporary of 2 and a
    gradient of 8, so that from the second on the peak is 8 + 16 + 1 + 20 + 4 + 8 = 57 MiB, in backward."""
    entries = [entry("segment_alloc", 0, 64, "parameter"), entry("alloc", 0, 8, "parameter")]
    for iteration in range(iterations):
        entries += [
            entry("alloc", 8, 1, "input"),
            entry("alloc", 9, 20, "linear"),
            entry("alloc", 29, 2, "net"),
            entry("alloc", 31, 4, "net"),
            entry("free_requested", 29, 2),
            entry("free_completed", 29, 2),
            entry("alloc", 35, 8, "backward"),
            entry("free_completed", 31, 4),
            entry("free_completed", 9, 20),
            *([] if iteration else [entry("alloc", 43, 16, "step")]),
            entry("alloc", 9, 8, "step"),
            entry("free_completed", 9, 8),
            entry("free_completed", 35, 8),
            entry("free_completed", 8, 1),
        ]
    blocks = [block(0, 8, stack="parameter"), block(8, 35, "inactive"), block(43, 16, stack="step")]
    return snapshot(entries, [segment(0, 64, [*blocks, block(59, 5, "inactive")])])


def memory(time, offset, size, total, name="[memory]", thread=1, **more):
    """A profiler's event, in MiB."""
    sizes = {"Bytes": size * MIB, "Total Allocated": total * MIB, "Total Reserved": 128 * MIB}
    arguments = {"Device Type": 1, "Device Id": 0, "Addr": BASE + offset * MIB, **sizes, **more}
    return {"ph": "i", "name": name, "pid": 1, "tid": thread, "ts": time, "args": arguments}


def span(time, duration, name, category="python_function", thread=1, **arguments):
    place = {"pid": 1, "tid": thread, "ts": time, "dur": duration}
    return {"ph": "X", "cat": category, "name": name, **place, "args": arguments}


def training_profile():
    """30 MiB are live at the start. The peak is 30 + 20 + 8 = 58 MiB, in the backward pass of the Linear."""
    sequence = {"Sequence number": 5}
    events = [
        span(0, 100, "ProfilerStep#1", "user_annotation"),
        span(1, 98, "train.py(20): main"),
        span(10, 20, "nn.Module: Net_0"),
        span(12, 10, "nn.Module: Linear_0"),
        span(13, 5, "aten::linear", "cpu_op", **sequence),
        memory(14.5, 0, 20, 50),
        span(40, 20, "autograd::engine::evaluate_function: MmBackward0", "cpu_op", thread=2, **sequence),
        memory(45, 20, 8, 58, thread=2),
        memory(50, 0, -20, 38, thread=2),
        span(70, 10, "Optimizer.step#SGD.step", "user_annotation"),
        memory(75, 40, 4, 42),
        memory(90, 100, -10, 32),
    ]
    return {"deviceProperties": [{"id": 0, "name": "Test GPU", "totalGlobalMem": 256 * MIB}], "traceEvents": events}


def write_seeds(folder):
    """For the fuzz targets."""
    odd = snapshot(
        [entry("segment_map", 0, 4), entry("oom", None, 9, "net", device_free=1), entry("segment_unmap", 1, 1)],
        [segment(0, 1, [{"size": 512, "state": "active_allocated", "history": [{"real_size": 4, "frames": []}]}])],
        external_annotations=[
            {"name": "Optimizer.step#SGD.step", "stage": stage, "time_us": START + 1} for stage in ("START", "END")
        ],
        allocator_settings={"PYTORCH_CUDA_ALLOC_CONF": "", "expandable_segments": True, "other": (1.5, None, 1 << 70)},
    )
    for name, seed in {"training": training_snapshot(2), "odd": odd, "bare": odd["segments"]}.items():
        for protocol in (2, 4):
            (folder / "pickle" / f"{name}{protocol}").write_bytes(pickle.dumps(seed, protocol)[2:])
    old = [
        span(0, 9, "aten::add", "Operator", **{"Call stack": "a.py(1): f;b.py(2): g", "Sequence number": 1}),
        *({"name": "[memory]", "ts": 1, "tid": "1", "args": {"Device Type": 0, "Bytes": size}} for size in (4, -4)),
        memory(5, 0, 9, 1, "[OutOfMemory]"),
    ]
    for name, seed in {"training": training_profile(), "old": old}.items():
        (folder / "profiler" / name).write_text(json.dumps(seed, separators=(",", ":")))


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
