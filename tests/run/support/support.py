"""Runs the real programs, for tests of whole runs."""

import dataclasses
import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import trace_reader

ROOT = Path(__file__).resolve().parents[3]
SCRIPTS = ROOT / "fixtures" / "scripts"
TRACES = ROOT / "fixtures" / "traces"
BIN = Path(sys.executable).parent
PYTHON = sys.executable
NO_GPU = ROOT / "build" / "no_gpu" / "run"
MIB = 1 << 20
PATIENCE = 300  # seconds, for whatever a test waits for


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
    """What a script left. Where it records several scenes by itself, `recording[name]` is the one in NAME.zst."""

    trace: Path
    status: int
    stdout: str
    stderr: str
    name: str | None = None

    def __getitem__(self, name):
        return Recording(self.folder / f"{name}.zst", self.status, self.stdout, self.stderr, name)

    @property
    def folder(self):
        return self.trace.parent

    @property
    def truth(self):
        """What the script printed about itself: the last line of JSON on its standard output, or the scene's part."""
        whole = json.loads([line for line in self.stdout.splitlines() if line.startswith("{")][-1])
        return whole[self.name] if self.name else whole

    def report(self, kind, *arguments):
        return report(kind, self.trace, *arguments)

    def text(self, kind, *arguments):
        return run("memreport", kind, self.trace, *arguments).stdout

    def table(self, kind, table, *arguments):
        return self.report(kind, *arguments)[table]

    def events(self, kind):
        return [event for event in trace_reader.events(self.trace) if event.kind == kind]

    @functools.cached_property
    def summary(self):
        return self.report("summary")

    @property
    def iterations(self):
        return only(self.summary["processes"])["iterations"]

    @property
    def device(self):
        """The summary's row for the device that the truth names, or else the CPU."""
        return only(self.summary["devices"], device=(self.truth or {}).get("device", "cpu"))

    @functools.cached_property
    def modules(self):
        rows = self.table("modules", "modules", "--depth", "all", "--device", self.device["device"])
        return {row["module"]: row for row in rows}

    def highest(self, category):
        return only(self.summary["categories"], device=self.device["device"], category=category)["peak"]


def sources(script):
    """The script, the fixtures that it imports, and the settings beside them."""
    found, waiting = set(), [script]
    while waiting:
        path = waiting.pop()
        if path.exists() and path not in found:
            found |= {path, *path.parent.glob("*.yaml")}
            names = re.findall(r"^\s*(?:from|import) (\w+)", path.read_text(), re.MULTILINE)
            waiting += [folder / f"{name}.py" for name in names for folder in (path.parent, SCRIPTS)]
    return found


class Recorder:
    """Importing PyTorch takes seconds, so equal commands are recorded once for all tests and workers.

    They stay for later runs, of any checkout, in the folder that MEMCAP_RECORDINGS names. A changed fixture is recorded
    again, but a change to capture/ goes unnoticed: test that without the variable.
    """

    def __init__(self, tmp_path_factory):
        base = tmp_path_factory.getbasetemp()
        fresh = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "recordings"
        self.folder = Path(os.environ.get("MEMCAP_RECORDINGS") or fresh).resolve()

    def __call__(self, script, *arguments, no_gpu=False, env=None, check=True, options=(), launcher=(PYTHON,)):
        """Record `script`, a path under fixtures/scripts. `options` are memcap's."""

        def command(trace):
            return ["memcap", "-o", trace, *options, "--", *launcher, SCRIPTS / script, *arguments]

        return self._once(script, command, no_gpu=no_gpu, env=env, check=check)

    def play(self, script, *arguments, no_gpu=False, env=None):
        """Run a script that records itself. The result's own `trace` does not exist: ask it for a scene."""
        return self._once(script, lambda _: [PYTHON, SCRIPTS / script, *arguments], no_gpu=no_gpu, env=env, check=True)

    def folder_for(self, script, *details):
        """A folder for what this version of `script` makes."""
        files = sources(SCRIPTS / script) | {ROOT / "tests" / "requirements.txt"}
        texts = [path.read_bytes() for path in sorted(files)]
        key = repr((script, details)).replace(str(BIN), "").replace(str(ROOT), "").encode()
        folder = self.folder / f"{Path(script).stem}-{hashlib.sha256(b''.join([key, *texts])).hexdigest()[:12]}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _once(self, script, command, no_gpu, env, check):
        folder = self.folder_for(script, command(""), no_gpu, env)
        trace, saved = folder / "trace.zst", folder.with_suffix(".json")
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not saved.exists():
                shutil.rmtree(folder)  # an interrupted run may have left files
                folder.mkdir(exist_ok=True)
                done = run(*command(trace), no_gpu=no_gpu, env=env, check=check, cwd=folder)
                saved.write_text(json.dumps([done.returncode, done.stdout, done.stderr]))
            recording = Recording(trace, *json.loads(saved.read_text()))
        assert not check or recording.status == 0, f"{script} exited {recording.status}:\n{recording.stderr}"
        return recording
