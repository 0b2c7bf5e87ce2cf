"""Launchers, several hosts, restarts and failures, with real processes."""

import concurrent.futures
import socket

import pytest

from distributed import LOOPBACK, torchrun
from support import MIB, PYTHON, SCRIPTS, only, report, run

CHECKPOINT, HOARD = 256 * MIB, 512 * MIB


@pytest.fixture
def troubled(record):
    launcher, env = torchrun(3, "--max-restarts", "1"), {**LOOPBACK, "NO_GPU_DEVICES": 3}
    return record("distributed/troubled.py", launcher=launcher, env=env, no_gpu=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ranks_of(tables):
    return [(row["rank"], row["attempt"], row["ended"]) for row in tables["ranks"] if row["own_device"]]


def test_a_restarted_rank_is_a_new_attempt(troubled):
    found = ranks_of(troubled.report("ranks"))
    assert [entry[:2] for entry in found] == [(rank, attempt) for rank in range(3) for attempt in range(2)]
    assert {ended for _, attempt, ended in found if attempt} == {"exit 0"}


def test_a_rank_killed_in_mid_step_is_named(troubled):
    row = only(troubled.report("ranks")["ranks"], died_first=True, own_device=True)
    assert (row["rank"], row["attempt"], row["ended"]) == (1, 0, "signal 9")
    for name in "ranks", "summary":
        text = " ".join(run("memreport", name, troubled.trace).stdout.split())
        assert (
            "first in attempt 0: it was killed by signal 9 (SIGKILL) in iteration 3, forward of Net.layers.2.act"
            in text
        )


def test_the_outlier_is_traced_to_its_module_and_line(troubled):
    tables = troubled.report("ranks")
    assert only(tables["ranks"], outlier=True)["rank"] == 2
    assert tables["outlier"][0]["module"] == "Net.layers.1.up"
    assert 0 <= tables["outlier"][0]["excess"] - HOARD < 600_000  # the rest of what the module holds just then
    assert "in hoard" in " ".join(run("memreport", "ranks", troubled.trace).stdout.split())


def test_ranks_that_load_onto_device_0_are_named(troubled):
    """Rank 1 holds far more there than on its own device."""
    tables = troubled.report("ranks", "--attempt", 0)
    assert [(row["rank"], row["device"], row["owner_rank"]) for row in tables["foreign"]] == [
        (1, "cuda:0", 0),
        (2, "cuda:0", 0),
    ]
    assert all(row["peak_allocated"] == pytest.approx(CHECKPOINT, abs=512) for row in tables["foreign"])
    assert "in load_checkpoint" in only(tables["findings"], rank=1)["problem"]
    assert only(tables["ranks"], rank=1, own_device=True)["device"] == "cuda:1"


def test_the_healthy_attempt_raises_no_alarm(troubled):
    tables = troubled.report("ranks", "--attempt", 1)
    assert tables["foreign"] == tables["outlier"] == tables["findings"] == []
    assert not any(row["outlier"] or row["died_first"] for row in tables["ranks"])


def test_categories_sum_to_each_ranks_peak(troubled):
    names = "parameter", "buffer", "gradient", "optimizer", "activation", "temporary", "input", "workspace", "other"
    for row in troubled.report("ranks")["ranks"]:
        assert sum(row[name] for name in names) == row["peak_allocated"]


@pytest.mark.parametrize(
    ("way", "fatal", "first"),
    [
        ("finishes cpu", False, 0),
        ("finishes cuda", False, 0),
        ("bug_in_a_later_step cpu", False, 1),
        ("bug_in_a_later_step cuda", False, 1),
        ("bug_in_the_same_step cpu", False, 1),
        ("bug_in_the_same_step cuda", False, 1),
        ("dies cpu", True, 1),
        ("dies cuda", True, 1),
        ("dies_after_cleaning_up cpu", None, 0),  # its plain RuntimeError could be any other
        ("dies_after_cleaning_up cuda", True, 1),
        ("stopped_while_waiting cpu", None, 0),
        ("stopped_while_waiting cuda", None, 0),
    ],
)
def test_all_reports_agree_on_whether_memory_ended_a_rank(record, way, fatal, first):
    job = record("distributed/last_failures.py", no_gpu=True)
    attempt = "--attempt", job.truth[way]

    def said(name, *options):
        return " ".join(run("memreport", name, job.trace, *attempt, *options, check=False).stdout.split())

    assert only(job.report("oom", *attempt)["ooms"], rank=1)["fatal"] is fatal
    assert only(job.report("ranks", *attempt)["ranks"], died_first=True, own_device=True)["rank"] == first
    assert ("ran out of memory" in said("ranks")) == bool(fatal)
    assert ("ran out of memory" in said("check", "--max-peak", "1GiB")) == bool(fatal)
    assert ("ran out of memory" in said("summary")) == (fatal is not False)
    assert ("caught an out-of-memory error" in said("summary")) == (fatal is False)
    if way.startswith("bug"):
        assert "Error), and the trace cannot tell whether memory was the reason" in said("oom")


@pytest.mark.parametrize("launcher", ["spawn", "lightning", "accelerate"])
@pytest.mark.slow
def test_other_launchers_give_one_trace_with_every_rank(tmp_path, launcher):
    script, port = SCRIPTS / "distributed" / "launched.py", free_port()
    command = [PYTHON, script, launcher]
    if launcher == "accelerate":
        address = "--main_process_ip", "127.0.0.1", "--main_process_port", port
        command = ["accelerate", "launch", "--multi_gpu", "--num_processes", 2, *address, script]
    env = {**LOOPBACK, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    run("memcap", "-q", "--", *command, env=env, cwd=tmp_path)
    tables = report("ranks", tmp_path / "trace.zst")
    assert ranks_of(tables) == [(0, 0, "exit 0"), (1, 0, "exit 0")]
    assert all(row["iterations"] == 2 and row["parameter"] for row in tables["ranks"])


@pytest.mark.slow
def test_one_trace_a_host_reads_as_one_run_and_a_missing_host_is_named(tmp_path):
    """Each memcap stands for a host, with the variables that Slurm would set."""
    here = socket.gethostname().split(".")[0]
    env = {**LOOPBACK, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2, "LOCAL_RANK": 0}
    env["SLURM_JOB_NODELIST"] = f"{here},other[07]"

    def host(rank):
        command = PYTHON, SCRIPTS / "distributed" / "launched.py"
        run("memcap", "-q", "-o", "trace-%r.zst", "--", *command, env={**env, "RANK": rank}, cwd=tmp_path)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(host, range(2)))
    traces = sorted(tmp_path.glob("trace-*.zst"))
    assert ranks_of(report("ranks", *traces)) == [(0, 0, "exit 0"), (1, 0, "exit 0")]
    assert "Missing" not in run("memreport", "ranks", *traces).stdout
    for name in "ranks", "summary":
        done = run("memreport", name, traces[0], "--format", "json")
        assert "Missing host: other07 (node 1)" in " ".join(done.stderr.split())
