"""Whatever dies or fills up, training goes on and the trace opens."""

import concurrent.futures
import os
import random
import shlex
import signal
import time
from pathlib import Path

import pytest

from jobs import FOREVER, TOOLS, audit, counter, events_in, finish, in_own_mounts, job, published, state_of, wait_until
from support import PYTHON, SCRIPTS, only, report, run

KILLS = 240


def test_the_ring_has_no_data_race():
    done = run("setarch", "-R", TOOLS / "ring_under_tsan", check=False)
    if done.stderr.startswith("setarch"):  # a container may forbid it, and most kernels do not need it
        done = run(TOOLS / "ring_under_tsan", check=False)
    assert done.returncode == 0, done.stderr


def kill_the_producer(folder, chance):
    threads = chance.choice([1, 2, 8])
    with job(folder, counter(threads, FOREVER, chance.choice([0, 100, 1000])), "-q") as running:
        time.sleep(chance.uniform(0, 0.03))
        os.kill(running.child, signal.SIGKILL)
        assert finish(running)[0] == 128 + signal.SIGKILL
    process = only(audit(folder / "trace.zst"), ended="signal 9", skipped=0, disordered=0)
    # A thread can die between publishing and saying so, or between reserving and publishing.
    assert all(seen - told in (0, 1) for seen, told in zip(process["seen"], published(folder), strict=True))
    assert process["lost"] <= threads


def kill_memcap(folder, chance):
    is_long = chance.random() < 0.25
    events, nap = (40000, 5000) if is_long else (150000, chance.choice([0, 20]))
    with job(folder, counter(2, events, nap), "-q") as running:
        time.sleep(chance.uniform(0, 2.5 if is_long else 0.05))
        sealed = events_in(folder / "trace.zst")
        running.kill()
        wait_until(lambda: published(folder)[:2] == [events, events])
        assert finish(running)[2] == ""
    processes = audit(folder / "trace.zst")
    assert sum(sum(process["seen"]) for process in processes) >= sealed
    assert not any(process["skipped"] + process["disordered"] + process["lost"] for process in processes)


def shared_memory():
    """What could outlive its users. PyTorch's own files, from tests beside this one, are not ours."""
    named = {path.name for path in Path("/dev/shm").iterdir() if not path.name.startswith(("torch_", "sem.", "__KMP"))}
    segments = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return named | {segment[1] for segment in segments if segment[6] == "0"}


@pytest.mark.slow
def test_seeded_kills_of_either_side_leave_a_sound_trace_and_no_shared_memory(tmp_path):
    def trial(seed):
        folder = tmp_path / f"seed-{seed}"
        folder.mkdir()
        (kill_the_producer if seed % 3 else kill_memcap)(folder, random.Random(seed))

    before = shared_memory()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(trial, range(KILLS)))
    assert shared_memory() <= before


def test_a_quiet_job_is_sealed_without_waiting_for_more_events(tmp_path):
    with job(tmp_path, counter(events=5)) as running:
        wait_until(lambda: events_in(tmp_path / "trace.zst") == 5)
        os.killpg(running.pid, signal.SIGKILL)
    assert only(report("summary", tmp_path / "trace.zst")["processes"])["events"] == 5


def test_a_stopped_memcap_costs_events_that_are_counted_and_not_the_run(tmp_path):
    with job(tmp_path, counter(4, 200000, 100)) as running:
        running.send_signal(signal.SIGSTOP)
        wait_until(lambda: sum(published(tmp_path)) == 800000)
        running.send_signal(signal.SIGCONT)
        status, _, stderr = finish(running)
    process = only(audit(tmp_path / "trace.zst"), disordered=0)
    assert status == 0
    assert process["lost"] == 800000 - sum(process["seen"]) > 0
    assert "lost" in stderr


def test_a_stalled_disk_loses_nothing_and_holds_up_neither_training_nor_signals(tmp_path):
    os.mkfifo(tmp_path / "disk")
    disk = os.open(tmp_path / "disk", os.O_RDONLY | os.O_NONBLOCK)
    with job(tmp_path, counter(2, 1000000), "-o", "disk") as running, os.fdopen(disk, "rb") as reader:
        wait_until(lambda: sum(published(tmp_path)) == 2000000)
        running.terminate()
        wait_until(lambda: state_of(running.child) == "Z")
        assert "waiting for the disk" in running.stderr.readline()
        os.set_blocking(disk, True)
        (tmp_path / "trace.zst").write_bytes(reader.read())
        assert finish(running)[0] == 128 + signal.SIGTERM
    assert sum(only(audit(tmp_path / "trace.zst"), lost=0, ended="signal 15")["seen"]) == 2000000


def check_cut_short(done, folder, cause):
    assert f"cannot write the trace: {cause}" in done.stderr
    assert published(folder)[:2] == [3000000, 3000000]
    assert 0 < sum(only(audit(folder / "trace.zst"), skipped=0, disordered=0)["seen"]) < 6000000
    run("zstd", "-t", folder / "trace.zst")


def test_a_full_disk_ends_the_trace_at_a_whole_chunk_and_not_the_run(tmp_path):
    command = shlex.join(counter(2, 3000000))
    script = f"mkdir disk; mount -t tmpfs -o size=512k none disk; memcap -o disk/trace.zst {command}; cp disk/* ."
    check_cut_short(in_own_mounts(script, tmp_path), tmp_path, "No space left")


def test_a_limit_on_file_size_does_the_same(tmp_path):
    done = run("prlimit", "--fsize=5000000", "memcap", *counter(2, 3000000), cwd=tmp_path, input="")
    check_cut_short(done, tmp_path, "File too large")


def test_under_a_limit_that_leaves_no_room_for_a_ring_the_job_runs_and_memcap_says_what_to_do(tmp_path):
    done = run("prlimit", "--fsize=500000", "memcap", *counter(), cwd=tmp_path, input="")
    assert "is not recorded: cannot make shared memory: raise `ulimit -f`" in done.stderr
    assert "never imported torch" not in done.stderr
    assert published(tmp_path)[0] == 1000


def test_recording_needs_no_room_in_dev_shm(tmp_path):
    in_own_mounts(f"mount -t tmpfs -o size=4k none /dev/shm; memcap {shlex.join(counter(1, 300000))}", tmp_path)
    assert events_in(tmp_path / "trace.zst") == 300000


STRANGER = """
import os, socket, sys
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as caller:
    caller.connect("\\0" + sys.argv[1])
    print(len(caller.recv(100)))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_is_given_no_ring(tmp_path):
    with job(tmp_path, ["sh", "-c", "echo $$; echo $MEMCAP_SESSION; read stop"]) as running:
        assert run(PYTHON, "-S", "-c", STRANGER, running.stdout.readline().strip()).stdout == "0\n"


@pytest.mark.parametrize(
    ("how", "status", "ended"),
    [("raise", 1, "exit 1"), ("_exit", 3, "exit 3"), ("SIGSEGV", 139, "signal 11"), ("SIGKILL", 137, "signal 9")],
)
def test_a_death_in_mid_step_loses_nothing(record, how, status, ended):
    recording = record("endings/dies.py", how, check=False)
    summary = recording.report("summary")
    assert recording.status == status
    assert only(summary["processes"], ended=ended, lost_events=0)["iterations"] == 2
    device = only(summary["devices"], device="cpu", peak_iteration=3, peak_module="Sequential.2")
    assert device["peak_allocated"] > recording.truth["last_allocation"]
    if how == "raise":
        assert 'raise ValueError("the third step")' in recording.stderr
    if ended.startswith("signal"):
        last_words = " ".join(recording.stderr.split()).partition(f"killed by {ended} ({how})")[2]
        assert "iteration 3, forward of Sequential.2" in last_words


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_pytorch_killed_at_a_random_moment_keeps_every_step_that_it_finished(tmp_path, seed):
    with job(tmp_path, [PYTHON, SCRIPTS / "endings/dies.py", "never"], "-q") as running:
        running.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, 0.3))
        os.kill(running.child, signal.SIGKILL)
        steps = int(["1", *running.stdout.read().split()][-1])
        finish(running)
    process = only(report("summary", tmp_path / "trace.zst")["processes"], ended="signal 9")
    assert process["iterations"] - steps in (0, 1)


@pytest.mark.slow
def test_pytorch_trains_on_when_memcap_is_killed(tmp_path):
    with job(tmp_path, [PYTHON, SCRIPTS / "endings/dies.py", "never"], "-q") as running:
        wait_until(lambda: events_in(tmp_path / "trace.zst"))
        running.kill()
        running.wait()
        steps = only(report("summary", tmp_path / "trace.zst")["processes"], ended="unknown")["iterations"]
        assert any(int(line) > steps + 1500 for line in running.stdout)  # enough to fill the ring
