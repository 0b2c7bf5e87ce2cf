"""Records on this machine's GPU, compares each trace with PyTorch's own counters, and times a training step.

usage: gpu_check.py FOLDER
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1] / "fixtures" / "scripts" / "capture"
ON_STAND_IN = os.environ.get("NO_GPU") == "1"
DESCRIBE = """
import platform, torch
if torch.cuda.is_available():
    print(f"{torch.cuda.get_device_name()}, Python {platform.python_version()}, PyTorch {torch.__version__}")
"""


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def report(*arguments):
    return json.loads(output_of("memreport", *arguments, "--format", "json"))


def faults_of(trace, truth):
    summary = report(trace)
    ours = next((row for row in summary["devices"] if row["device"] == truth["device"]), {})
    ours["iterations"] = max(row["iterations"] for row in summary["processes"])
    refusals = report("oom", trace)["ooms"]
    ours["verdict"] = refusals[0]["verdict"] if refusals else None
    for figure in "peak_allocated", "peak_reserved", "end_allocated", "iterations", "verdict":
        if figure in truth and ours.get(figure) != truth[figure]:
            yield f"{figure} {ours.get(figure)}, not {truth[figure]}"
    if not ours.get("exact"):
        yield "marked inexact"
    if len(refusals) != trace.name.startswith("out_of_memory"):
        yield f"{len(refusals)} out-of-memory events"


def compare(folder, script):
    """Gives a line for each case, and whether it agrees."""
    backend = {"COMPILE_BACKEND": "eager" if ON_STAND_IN else "inductor"}
    printed = output_of(sys.executable, SCRIPTS / script, cwd=folder, env={**backend, **os.environ})
    for name, truth in json.loads(printed.splitlines()[-1]).items():
        (folder / f"{name}.json").write_text(json.dumps(truth) + "\n")
        faults = list(faults_of(folder / f"{name}.zst", truth))
        peaks = [f"{truth[key]} B {key[5:]}" for key in ("peak_allocated", "peak_reserved") if key in truth]
        yield f"{name:36}{'DIFFERS: ' + '; '.join(faults) if faults else ', '.join(['equal', *peaks])}", not faults


def time_steps(folder):
    script = sys.executable, SCRIPTS / "step_times.py"
    commands = {
        "plain": script,
        "memcap": ("memcap", "-q", "--force", "-o", folder / "overhead.zst", "--", *script),
        "PyTorch's history recorder": (*script, "history"),
    }
    seconds = {name: [] for name in commands}
    for name in *commands, *reversed(commands):  # so that a drift in the machine's speed falls on all alike
        seconds[name] += json.loads(output_of(*commands[name]).splitlines()[-1])
    for name, times in seconds.items():
        median = statistics.median(times)
        yield f"{name:36}{median * 1000:.1f} ms a step, {median / statistics.median(seconds['plain']):.3f}x"


def main(folder):
    device = output_of(sys.executable, "-c", DESCRIBE).strip()
    if not device:
        print("gpu-check: PyTorch sees no GPU; `./dev no-gpu ./dev gpu-check` runs it on the stand-in", file=sys.stderr)
        return 2
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "result.txt").open("w") as saved:

        def say(line):
            print(line, flush=True)
            print(line, file=saved, flush=True)

        say(device + (". This is the stand-in runtime: it shows nothing about a real GPU." if ON_STAND_IN else ""))
        all_agree = True
        for script in ["devices.py"] if ON_STAND_IN else ["devices.py", "real_gpu.py"]:
            for line, agrees in compare(folder, script):
                say(line)
                all_agree &= agrees
        for line in time_steps(folder):
            say(line)
    print(f"The traces and this result are in {folder}")
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
