"""memcap as a wrapper: its files, statuses and signals."""

import os
import shlex
import signal
import socket
import time

import pytest

from jobs import PATIENCE, audit, counter, events_in, finish, job, published, state_of, wait_until
from support import PYTHON, only, run
from terminal import Terminal


@pytest.fixture
def memcap(tmp_path):
    return lambda *words, **options: run("memcap", *words, cwd=tmp_path, check=False, **{"input": "", **options})


def names_in(folder):
    return sorted(path.name for path in folder.glob("*.zst"))


def test_the_command_keeps_its_streams_and_status(memcap):
    done = memcap("sh", "-c", "cat; echo oops >&2; exit 7", input="text")
    assert (done.returncode, done.stdout) == (7, "text")
    assert done.stderr.startswith("oops\n")
    assert memcap("sh", "-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM


def test_the_command_inherits_what_it_would_without_memcap(tmp_path):
    probe = "ls /proc/self/fd; ulimit -n; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    shell = "trap '' HUP CHLD; ulimit -Sn 200; exec {} bash -c {} <&-"
    plain, wrapped = (
        run("bash", "-c", shell.format(wrapper, shlex.quote(probe)), cwd=tmp_path).stdout for wrapper in ("", "memcap")
    )
    assert wrapped == plain


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["no-such-program"], 127, "command not found"),
        (["./train.py"], 126, "memcap -- python ./train.py"),
        (["train.py"], 127, "memcap -- python train.py"),
        (["/"], 126, "Permission denied"),
        ([], 125, "no command"),
        (["--froce", "true"], 125, "--force"),
        (["-o", "missing/trace.zst", "true"], 125, "folder does not exist"),
        (["-o", "-", "true"], 125, "standard output belongs to the command"),
        (["--set", "schedule.max_itre=3", "true"], 125, "max_iter"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_touches_nothing(memcap, tmp_path, words, status, message):
    (tmp_path / "train.py").touch()
    (tmp_path / "trace.zst").write_text("precious")
    done = memcap(*words)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1)
    assert message in done.stderr
    assert names_in(tmp_path) == ["trace.zst"]
    assert (tmp_path / "trace.zst").read_text() == "precious"


def test_enabled_false_runs_the_command_unrecorded(memcap, tmp_path):
    done = memcap("--set", "enabled=false", "sh", "-c", "echo ${MEMCAP_SESSION-none}; exit 3")
    assert (done.returncode, done.stdout, names_in(tmp_path)) == (3, "none\n", [])
    assert "nothing is recorded" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([PYTHON, "-c", "pass", "-I"], "never imported torch\n"),
        ([PYTHON, "-uI", "-c", "pass"], "python -I ignores PYTHONPATH"),
        ([PYTHON, "-W", "ignore", "-S", "-c", "pass"], "python -S ignores sitecustomize"),
        (["env", "PYTHONPATH=.", PYTHON, "-c", "pass"], "replaces PYTHONPATH"),
    ],
)
def test_an_empty_recording_names_its_cause(memcap, tmp_path, words, cause):
    assert cause in memcap("-q", *words).stderr
    assert only(audit(tmp_path / "trace.zst"))["ended"] == "exit 0"


def test_an_earlier_trace_is_moved_unless_forced(memcap, tmp_path):
    for events in (10, 20, 30):
        memcap(*counter(events=events))
    assert memcap("-q", "--force", *counter(events=40)).stderr == ""
    held = {name: events_in(tmp_path / name) for name in names_in(tmp_path)}
    assert held == {"trace.1.zst": 10, "trace.2.zst": 20, "trace.zst": 40}
    run("zstd", "-t", tmp_path / "trace.zst")


def test_a_trace_that_is_being_written_is_left_alone_even_when_forced(memcap, tmp_path):
    with job(tmp_path, counter(events=10)) as first:
        assert "goes to trace.1.zst" in memcap("-q", "--force", *counter(events=20)).stderr
        finish(first)
    assert [events_in(tmp_path / name) for name in ("trace.zst", "trace.1.zst")] == [10, 20]


def test_runs_that_start_together_each_keep_a_trace(tmp_path):
    (tmp_path / "trace.zst").symlink_to("elsewhere.zst")
    line = " ".join(f"memcap -q {shlex.join(counter(events=events))} </dev/null &" for events in range(1, 13))
    run("sh", "-c", f"{line} wait", cwd=tmp_path)
    assert (tmp_path / "trace.zst").is_symlink()
    assert sorted(map(events_in, tmp_path.glob("elsewhere*"))) == list(range(1, 13))


def test_the_name_takes_host_rank_and_process_id(memcap, tmp_path):
    pid = memcap("-o", "%h-%r-%p-%%-%x.zst", "sh", "-c", "echo $PPID", env={"SLURM_PROCID": 3}).stdout.strip()
    memcap("-o", "node%r.zst", "true", "--node-rank=5")
    assert set(names_in(tmp_path)) == {f"{socket.gethostname()}-3-{pid}-%-%x.zst", "node5.zst"}


def test_every_process_of_a_script_is_held_with_its_ending(memcap, tmp_path):
    first, second = shlex.join(counter(events=10)), shlex.join(counter(events=20))
    with job(
        tmp_path,
        ["sh", "-c", f"{first} </dev/null >/dev/null; {second} <&3 & exec sleep 999"],
        before=["sh", "-c", 'exec "$@" 3<&0', "sh"],
    ) as running:
        wait_until(lambda: published(tmp_path)[0] == 20)
        os.kill(running.child, signal.SIGKILL)
        wait_until(lambda: [process["ended"] for process in audit(tmp_path / "trace.zst")][1:] == ["signal 9"])
        running.terminate()
        finish(running)
    assert [process["seen"][0] for process in audit(tmp_path / "trace.zst")] == [10, 20]


@pytest.mark.parametrize(("action", "events"), [("fork", [200000]), ("close", [200000]), ("exec", [100000, 200000])])
def test_fork_exec_and_closed_descriptors_lose_nothing(memcap, tmp_path, action, events):
    done = memcap("-q", *counter(1, 200000, 0, action))
    processes = audit(tmp_path / "trace.zst")
    assert [process["seen"][0] for process in processes] == events
    assert processes[-1]["ended"] == "exit 0"
    assert not any(process["lost"] + process["disordered"] for process in processes)
    assert "\0" not in done.stdout


@pytest.mark.parametrize("wait", ["", "read go;"])
def test_a_process_that_outlives_the_command_is_recorded_in_the_background(tmp_path, wait):
    os.mkfifo(tmp_path / "hold")
    script = f"({wait} exec {shlex.join(counter())}) <hold >/dev/null 2>&1 & echo $!; read stop; true"
    with job(tmp_path, ["sh", "-c", script], "-q") as running, (tmp_path / "hold").open("w") as hold:
        if not wait:
            wait_until(lambda: events_in(tmp_path / "trace.zst"))
        status, _, stderr = finish(running)
        assert status == 0
        assert "in the background" in stderr
        print("go", file=hold, flush=True)
        hold.close()
        run("flock", "--shared", tmp_path / "trace.zst", "true")
    assert events_in(tmp_path / "trace.zst") == 1000


def test_an_inner_memcap_takes_its_own_processes(memcap, tmp_path):
    done = memcap("-o", "outer.zst", "memcap", "-o", "inner.zst", *counter())
    assert "under another memcap" in done.stderr
    assert [events_in(tmp_path / name) for name in ("outer.zst", "inner.zst")] == [0, 1000]


LISTENER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while True:
    print(int(signal.sigwait(wanted)), flush=True)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_to_memcap_or_to_the_whole_job_reaches_the_command_once(tmp_path, send):
    with job(tmp_path, [PYTHON, "-S", "-c", LISTENER]) as running:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            send(running.pid, number)
            assert int(running.stdout.readline()) == number
            running.send_signal(
                signal.SIGRTMAX
            )  # memcap deals with it after the other, so a duplicate would come first
            assert int(running.stdout.readline()) == signal.SIGRTMAX


def test_a_command_that_is_stopped_and_continued_by_itself_is_still_drained(tmp_path):
    with job(tmp_path, counter(1, 200000, 100), "-q") as running:
        os.kill(running.child, signal.SIGSTOP)
        wait_until(lambda: state_of(running.child) == "T")
        os.kill(running.child, signal.SIGCONT)
        assert finish(running) == (0, "", "")
    assert events_in(tmp_path / "trace.zst") == 200000


@pytest.fixture
def shell(tmp_path):
    """Signals are reset: a background test run ignores SIGINT."""
    bash = "env", "--default-signal", "bash", "--norc", "--noediting", "-i"
    with Terminal(*bash, cwd=tmp_path, env={"PS1": "ready>", "HISTFILE": "", "LC_ALL": "C"}) as terminal:
        terminal.expect("ready>")
        yield terminal
        terminal.hang_up()
        terminal.process.wait(PATIENCE)


def test_ctrl_z_stops_the_job_with_its_trace_sealed_and_ctrl_c_ends_it(shell, tmp_path):
    shell.type(f"memcap {shlex.join(counter())}\n", then="\n")
    child = int(shell.expect("\n"))
    wait_until(lambda: published(tmp_path)[0] == 1000)
    for _ in range(2):
        assert "Stopped" in shell.type("\x1a", then="ready>")
        assert state_of(child) == "T"
        assert events_in(tmp_path / "trace.zst") == 1000
        shell.type("fg\n", then="progress")
        wait_until(lambda: state_of(child) != "T")
    assert "SIGINT" in shell.type("\x03", then="ready>")
    assert "status 130" in shell.type("echo status $?\n", then="ready>")
    assert only(audit(tmp_path / "trace.zst"))["ended"] == "signal 2"


def test_of_a_stop_and_a_continue_in_quick_succession_the_last_holds(shell):
    shell.type("memcap sh -c 'echo $$; exec sleep 999'\n", then="\n")
    child = int(shell.expect("\n"))
    memcap = os.getpgid(child)

    def send(first, last, microseconds):
        os.killpg(memcap, first)
        until = time.perf_counter() + microseconds / 1e6
        while time.perf_counter() < until:
            pass
        os.killpg(memcap, last)
        time.sleep(0.06)  # the witness takes 50 ms to say that it did not get a signal
        wait_until(lambda: {state_of(pid) == "T" for pid in (child, memcap)} == {last == signal.SIGTSTP})

    try:
        for microseconds in range(0, 200, 10):
            send(0, signal.SIGTSTP, 0)
            send(signal.SIGCONT, signal.SIGTSTP, microseconds)
            send(0, signal.SIGCONT, 0)
            send(signal.SIGTSTP, signal.SIGCONT, microseconds)
    finally:
        os.killpg(memcap, signal.SIGKILL)


def test_pdb_has_the_terminal_even_after_a_start_in_the_background(shell):
    shell.type(f"set -b; memcap {PYTHON} -c 'import pdb; pdb.set_trace(); pass' &\n", then="Stopped")
    shell.type("fg\n", then="pdb.set_trace")
    shell.type("p 6 * 7\n", then="42")
    shell.type("continue\n", then="never imported torch")
    shell.expect("ready>")


EXHAUSTS = """
import sys, torch
model = torch.nn.Linear(8, 8, device="cuda")
try:
    torch.empty(1 << 30, device="cuda")
except torch.OutOfMemoryError:
    if sys.argv[1] == "dies":
        raise
model(torch.ones(8, device="cuda"))
sys.exit(1)
"""


@pytest.mark.parametrize("fate", ["dies", "survives"])
def test_only_a_failed_allocation_that_ended_the_run_is_explained_at_the_end(memcap, tmp_path, fate):
    done = memcap(PYTHON, "-c", EXHAUSTS, fate, no_gpu=True, env={"NO_GPU_MIB": 256})
    explanation = run("memreport", "oom", "trace.zst", cwd=tmp_path).stdout
    assert (done.returncode, done.stdout) == (1, "")
    assert (explanation in done.stderr) == (fate == "dies")
