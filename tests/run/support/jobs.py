"""Jobs under memcap that a test steers while they run."""

import contextlib
import json
import os
import signal
import struct
import subprocess
import time

import pytest

from support import PATIENCE, ROOT, environment, run

TOOLS = ROOT / "build" / "release" / "tests" / "unit" / "capture" / "launcher"
FOREVER = 1 << 60


def wait_until(condition):
    deadline, pause = time.monotonic() + PATIENCE, 0.001
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return found


def state_of(pid):
    """As ps shows it; Z too for a process that has gone."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def counter(threads=1, events=1000, nap=0, *action):
    """The command of tests/unit/capture/launcher/counter.c, which stands for a training process."""
    return [str(word) for word in (TOOLS / "counter", "progress", threads, events, nap, *action)]


def published(folder):
    """How many events each of the counter's threads has put."""
    return list(struct.unpack("64Q", (folder / "progress").read_bytes()))


def audit(trace):
    return [json.loads(line) for line in run(TOOLS / "audit", trace).stdout.splitlines()]


def events_in(trace):
    return sum(sum(process["seen"]) for process in audit(trace))


@contextlib.contextmanager
def job(folder, command, *options, before=(), env=None):
    """memcap in a session of its own, with `child` set to the process id that the command prints first."""
    words = [str(word) for word in (*before, "memcap", *options, "--", *command)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        words, cwd=folder, env=environment(**(env or {})), text=True, start_new_session=True, **pipes
    ) as memcap:
        try:
            memcap.child = int(memcap.stdout.readline())
            yield memcap
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(memcap.pid, signal.SIGKILL)


def finish(memcap):
    """End the command's input, and return the status and the rest of both outputs."""
    stdout, stderr = memcap.communicate(timeout=PATIENCE)
    return memcap.returncode, stdout, stderr


def in_own_mounts(script, folder):
    """Run a shell script that may mount things, for itself alone."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("this host allows no mount namespaces")
    return run("unshare", "-rm", "sh", "-ec", script, cwd=folder, input="")
