"""Measures each target beside its peer, in one run and in shuffled order, and prints a Markdown table."""

import argparse
import functools
import json
import os
import random
import sys
import tempfile
from pathlib import Path

import viewer
from harness import GENERATE, MIB, NO_GPU, WORKLOAD, cost_of, median_costs, recorded, step_ratios

LOAD_PICKLE = """
import pickle, sys, time
start = time.perf_counter()
with open(sys.argv[1], "rb") as file:
    snapshot = pickle.load(file)
print(time.perf_counter() - start, flush=True)
import os; os._exit(0)
"""


class Bench:
    """Each part yields rows of (measure, peer, ours, target, whether it is met)."""

    def __init__(self, folder):
        self.folder = folder

    @functools.cached_property
    def snapshot(self):
        path = self.folder / "steps.pickle"
        cost_of(*NO_GPU, *WORKLOAD, "cuda", "--steps", 100, "--peer", "history", "--snapshot", path)
        return path

    @functools.cached_property
    def trace(self):
        path = self.folder / "steps.zst"
        cost_of(*NO_GPU, *recorded(path), *WORKLOAD, "cuda", "--steps", 100)
        return path

    def generated(self, events):
        path = self.folder / f"generated-{events}.zst"
        if not path.exists():
            cost_of(GENERATE, path, events)
        return path

    def ratios(self, device, peers, rounds, steps, starts=1):
        prefix = NO_GPU if device == "cuda" else []
        commands = {name: [*prefix, *WORKLOAD, device, "--peer", name] for name in peers}
        commands["plain"] = [*prefix, *WORKLOAD, device]
        commands["memcap"] = [*prefix, *recorded(self.folder / "overhead.zst"), *WORKLOAD, device]
        return step_ratios(commands, rounds, steps, starts)

    def overhead(self):
        ratio = self.ratios("cuda", ["history"], rounds=40, steps=5, starts=4)
        tracker = self.ratios("cuda", ["tracker"], rounds=3, steps=1)["tracker"]
        peer = f"history recorder {ratio['history']:.2f}x, MemTracker {tracker:.0f}x"
        met = ratio["memcap"] <= 1.08 and ratio["memcap"] < ratio["history"]
        yield "Step time, stand-in", peer, f"{ratio['memcap']:.3f}x", "≤ 1.08x, below the history recorder", met

    def cpu_overhead(self):
        ratio = self.ratios("cpu", ["tracker"], rounds=40, steps=1)
        peer = f"MemTracker {ratio['tracker']:.2f}x"
        yield "Step time, compute-bound CPU", peer, f"{ratio['memcap']:.3f}x", "≤ 1.02x", ratio["memcap"] <= 1.02

    def size_row(self, measure, trace, least):
        theirs, ours = self.snapshot.stat().st_size, trace.stat().st_size
        result = f"{ours / 1e6:.2f} MB, {theirs / ours:.0f}x smaller"
        return measure, f"snapshot {theirs / 1e6:.0f} MB", result, f"≥ {least}x smaller", theirs / ours >= least

    def size(self):
        yield self.size_row("Trace of 100 steps", self.trace, 50)

    def paced_size(self):
        path = self.folder / "paced.zst"
        cost_of(*NO_GPU, *recorded(path), *WORKLOAD, "cuda", "--steps", 100, "--pace", 1)
        yield self.size_row("The same, at a step a second", path, 20)

    def growth(self):
        def resident(steps, *recorder, peer=()):
            return json.loads(cost_of(*NO_GPU, *recorder, *WORKLOAD, "cuda", "--steps", steps, *peer).output)

        plain, history = resident(1000), resident(100, peer=["--peer", "history"])
        early, late = resident(10000, *recorded(self.folder / "long.zst"))
        peer = f"history: {(history[1] - history[0]) / 90 / MIB:.1f} MiB a step"
        result = f"{(late - early) / MIB:+.2f} MiB; {(late - plain[1]) / MIB:.0f} MiB added in all"
        met = late - early < MIB and late - plain[1] < 64 * MIB
        yield "Growth from 1,000 steps to 10,000", peer, result, "none; under 64 MiB", met

    def reading(self):
        commands = {
            "load": [sys.executable, "-c", LOAD_PICKLE, self.snapshot],
            "modules": ["memreport", "modules", self.trace],
            "import": ["memreport", "summary", self.snapshot],
        }
        load, modules, imported = median_costs(commands, rounds=7).values()
        seconds = float(load.output)
        peer = f"`pickle.load` {seconds:.2f} s, {load.peak_bytes / MIB:.0f} MiB"
        faster = seconds / modules.seconds
        yield "`modules` on 100 steps", peer, f"{modules.seconds:.3f} s, {faster:.0f}x faster", "≥ 20x", faster >= 20
        faster, share = seconds / imported.seconds, imported.peak_bytes / load.peak_bytes
        result = f"{imported.seconds:.2f} s, {faster:.1f}x faster, {imported.peak_bytes / MIB:.0f} MiB"
        yield "`summary` on the snapshot", peer, result, "≥ 4x, in 1/4 of the memory", faster >= 4 and share <= 0.25

    def scaling(self):
        commands = {events: ["memreport", "summary", self.generated(events)] for events in (10**7, 10**8)}
        short, long = median_costs(commands, rounds=3).values()
        ratio = long.seconds / short.seconds
        result = f"{long.seconds:.1f} s, {ratio:.1f}x, {long.peak_bytes / MIB:.0f} MiB"
        met = ratio <= 11 and long.peak_bytes <= 256 * MIB
        yield "100 million events", f"10 million: {short.seconds:.2f} s", result, "≤ 11x, ≤ 256 MiB", met

    def viewing(self):
        trace = self.generated(10**8)
        replay = cost_of("memreport", "modules", trace).seconds
        figures = viewer.measure(trace)
        first, key = figures["first_screen_seconds"], figures["slowest_key"]["seconds"]
        result = f"first screen 1/{replay / first:.0f}, slowest key 1/{replay / key:.0f}"
        met = first <= replay / 20 and key <= replay / 100
        yield "memview on 100 million events", f"a full replay, {replay:.1f} s", result, "1/20; 1/100", met

    def ranks(self):
        commands = {}
        for events in (20000, 80000):
            files = [self.folder / f"host-{events}-{host}.zst" for host in range(128)]
            for host, path in enumerate(files):
                cost_of(GENERATE, path, events, 8 * host, 8, 1024)
            commands[events] = ["memreport", "ranks", *files]
        few, many = median_costs(commands, rounds=3).values()
        cores, busy, ratio = len(os.sched_getaffinity(0)), many.cpu_seconds / many.seconds, many.seconds / few.seconds
        result = f"{many.seconds:.1f} s, {ratio:.1f}x, {busy:.1f} of {cores} cores, {many.peak_bytes / MIB:.0f} MiB"
        met = ratio <= 4.4 and busy >= 0.8 * cores and many.peak_bytes < 1024 * MIB
        peer = f"a quarter of the events: {few.seconds:.1f} s"
        yield "`ranks`, 1,024 ranks of 80,000 events", peer, result, "in proportion, all cores, < 1 GiB", met


PARTS = ["overhead", "cpu_overhead", "size", "paced_size", "growth", "reading", "scaling", "viewing", "ranks"]


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all, about 20 minutes)")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in random.sample(parts, len(parts)):
            rows[part] = list(getattr(bench, part)())
            print(f"{part}: {'; '.join(row[2] for row in rows[part])}", file=sys.stderr)
    print("| Measure | Peer | memcap | Target | Met |\n|---|---|---|---|---|")
    for part in parts:
        for *cells, met in rows[part]:
            print(f"| {' | '.join(cells)} | {'yes' if met else '**no**'} |")


if __name__ == "__main__":
    main()
