"""Runs the real programs, for tests of whole runs."""

import dataclasses
import fcntl
import hashlib
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = ROOT / "fixtures" / "scripts"
TRACES = ROOT / "fixtures" / "traces"
BIN = Path(sys.executable).parent
PYTHON = sys.executable
NO_GPU = ROOT / "build" / "no_gpu" / "run"
MIB = 1 << 20


def environment(**changes):
    base = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    return {**os.environ, **base, **{name: str(value) for name, value in changes.items()}}


def run(*command, no_gpu=False, env=None, check=True, timeout=600, **options):
    """Run a command with the installed programs on PATH, and capture its output as text."""
    words = [str(word) for word in ([NO_GPU] if no_gpu else []) + list(command)]
    done = subprocess.run(
        words, env=environment(**(env or {})), capture_output=True, text=True, timeout=timeout, check=False, **options
    )
    assert not check or done.returncode == 0, f"{words} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


def report(*arguments):
    """memreport's tables, by name."""
    return json.loads(run("memreport", *arguments, "--format", "json").stdout)


def only(rows, **wanted):
    """The one row that has these values."""
    found = [row for row in rows if all(row[name] == value for name, value in wanted.items())]
    assert len(found) == 1, f"{len(found)} rows match {wanted} in {rows}"
    return found[0]


@dataclasses.dataclass
class Recording:
    trace: Path
    status: int
    stdout: str
    stderr: str

    @property
    def truth(self):
        """What the script printed about itself: the last line of JSON on its standard output."""
        return json.loads([line for line in self.stdout.splitlines() if line.startswith("{")][-1])

    def report(self, name, *arguments):
        return report(name, self.trace, *arguments)


class Recorder:
    """Importing PyTorch takes seconds, so equal commands are recorded once for all tests and workers."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, script, *arguments, no_gpu=False, env=None, check=True, options=(), launcher=(PYTHON,)):
        """Record `script`, a path under fixtures/scripts. `options` are memcap's."""
        command = [*options, "--", *launcher, SCRIPTS / script, *arguments]
        folder = self.folder / hashlib.sha256(repr((command, no_gpu, env)).encode()).hexdigest()[:12]
        folder.mkdir(exist_ok=True)
        saved = folder / "recording.pickle"
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not saved.exists():
                trace = folder / "trace.zst"
                done = run("memcap", "-o", trace, *command, no_gpu=no_gpu, env=env, check=False, cwd=folder)
                saved.write_bytes(pickle.dumps(Recording(trace, done.returncode, done.stdout, done.stderr)))
        recording = pickle.loads(saved.read_bytes())
        assert not check or recording.status == 0, f"{script} exited {recording.status}:\n{recording.stderr}"
        return recording
