"""What the tests of importing, exporting and sharing have in common."""

import json
import pickle
import subprocess

from support import only, report, run

SECRET_ARGUMENTS = ("--api-key=hunter2-swordfish", "acme-payroll")


def recorded(record):
    """One run on the stand-in, as memcap's trace, with PyTorch's own dumps of it in the same folder."""
    return record("dumps/write_dumps.py", *SECRET_ARGUMENTS, no_gpu=True)


def saved(folder, dump, name="dump"):
    """A snapshot or a profiler's events as a file whose name gives nothing away."""
    is_profile = "traceEvents" in dump or (isinstance(dump, list) and dump and "ts" in dump[0])
    path = folder / name
    path.write_bytes(json.dumps(dump).encode() if is_profile else pickle.dumps(dump))
    return path


def device(path, *options, name="cuda:0"):
    return only(report("summary", path, *options)["devices"], device=name)


def categories(path, *options):
    rows = report("summary", path, "--device", "cuda:0", *options)["categories"]
    return {row["category"]: row["at_peak"] for row in rows if row["at_peak"]}


def refusal(*arguments, **options):
    """The one line with which memreport turns down its input."""
    done = run("memreport", *arguments, check=False, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert len(done.stderr.splitlines()) == 1
    return done.stderr


def contents(path):
    return subprocess.run(["zstd", "-dcf", path], capture_output=True, check=True).stdout


def lines(path):
    """What is live at the peak, whatever root the trace's own settings name."""
    return [(row["line"], row["bytes"]) for row in report("live", path, "--device", "cuda:0", "--root", "")["live"]]
