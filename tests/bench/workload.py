"""The training run that the benchmark times. It prints one line of JSON."""

import argparse
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

WARM_UP = 5


def build(device):
    """On the stand-in, 1.1B parameters whose step is all host time; on CPU, a model whose step is all arithmetic."""
    if device == "cuda":
        shape, dtype = (4, 2048), torch.bfloat16
        sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22, "num_key_value_heads": 4}
    else:
        shape, dtype = (4, 256), torch.float32
        sizes = {"hidden_size": 384, "intermediate_size": 1024, "num_hidden_layers": 4, "vocab_size": 4096}
    with torch.device(device):
        model = LlamaForCausalLM(LlamaConfig(num_attention_heads=32, use_cache=False, **sizes)).to(dtype)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        tokens = torch.randint(0, 4096, shape, device=device)
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return model, optimizer, step


def under_mem_tracker(model, optimizer, step):
    from torch.distributed._tools.mem_tracker import MemTracker

    def tracked_step():
        tracker = MemTracker()
        tracker.track_external(model, optimizer)
        with tracker:
            step()

    return tracked_step


def timed(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def serve(step):
    """Runs steps on request, so that the benchmark can interleave several recorders on a machine whose speed drifts."""
    print("ready", flush=True)
    for line in sys.stdin:
        print(statistics.median(timed(step) for _ in range(int(line))), flush=True)


def resident():
    """Ours and memcap's: anonymous pages, swapped or not, and the ring once.

    Pages of files are left out. Their PSS moves whenever another process maps the same libraries.
    """
    total = 0
    for pid in [os.getpid()] + ([os.getppid()] if "MEMCAP_SESSION" in os.environ else []):
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        kibibytes = dict(re.findall(r"^(\w+): +(\d+) kB", text, re.MULTILINE))
        total += sum(int(kibibytes[name]) for name in ("Anonymous", "Swap", "Pss_Shmem")) * 1024
    return total


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("--peer", choices=["history", "tracker"])
    parser.add_argument("--steps", type=int, help="without this, steps are asked for on standard input")
    parser.add_argument("--pace", type=float, default=0, help="seconds from one step to the next")
    parser.add_argument("--snapshot", help="where the history recorder dumps")
    options = parser.parse_args()

    if options.peer == "history":
        torch.cuda.memory._record_memory_history(stacks="python")
    model, optimizer, step = build(options.device)
    if options.steps is None:
        for _ in range(WARM_UP):
            step()
        serve(under_mem_tracker(model, optimizer, step) if options.peer == "tracker" else step)
        return

    sizes = {}
    for number in range(1, options.steps + 1):
        time.sleep(max(0, options.pace - timed(step)))
        if number in (options.steps // 10, options.steps):
            sizes[number] = resident()
    if options.snapshot:
        torch.cuda.memory._dump_snapshot(options.snapshot)
    print(json.dumps(list(sizes.values())))


if __name__ == "__main__":
    main()
