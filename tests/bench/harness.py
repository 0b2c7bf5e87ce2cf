"""Ways to run and time programs, for the benchmark."""

import dataclasses
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOAD = [sys.executable, ROOT / "tests" / "bench" / "workload.py"]
NO_GPU = [ROOT / "build" / "no_gpu" / "run"]
GENERATE = ROOT / "build" / "release" / "tests" / "bench" / "generate"
MIB = 1 << 20


@dataclasses.dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def words(command):
    return [str(word) for word in command]


def recorded(trace):
    return ["memcap", "-q", "--force", "-o", trace, "--"]


def cost_of(*command):
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(words(command), stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        output.seek(0)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output.read())


def shuffled_rounds(contenders, rounds):
    """Calls each contender once a round, in a new order each time. Gives each one's results."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


def median_costs(commands, rounds):
    contenders = {name: lambda command=command: cost_of(*command) for name, command in commands.items()}
    results = shuffled_rounds(contenders, rounds)
    return {name: sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2] for name, costs in results.items()}


class Trainer:
    """A workload that stays up, and runs steps when asked."""

    def __init__(self, *command):
        self.child = subprocess.Popen(words(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.child.stdout.readline() == "ready\n"

    def step_time(self, steps):
        print(steps, file=self.child.stdin, flush=True)
        return float(self.child.stdout.readline())

    def close(self):
        self.child.communicate()


def step_ratios(commands, rounds, steps, starts=1):
    """Each command's step time over that of "plain" in the same round: the median of the rounds.

    Two starts of one command can differ by a percent or two, with where their memory happens to lie.
    """
    times = {name: [] for name in commands}
    for _ in range(starts):
        trainers = {name: Trainer(*command) for name, command in commands.items()}
        turns = {name: lambda one=one: one.step_time(steps) for name, one in trainers.items()}
        for name, seconds in shuffled_rounds(turns, rounds).items():
            times[name] += seconds
        for trainer in trainers.values():
            trainer.close()
    return {
        name: statistics.median(own / plain for own, plain in zip(times[name], times["plain"], strict=True))
        for name in commands
    }
