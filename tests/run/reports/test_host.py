"""Host statistics, against psutil."""

import itertools
import json
import shlex
import signal

import psutil
import pytest

from jobs import counter, events_in, finish, in_own_mounts, job, wait_until
from support import MIB, PYTHON, SCRIPTS, only, report, run

FAMILY = [PYTHON, SCRIPTS / "host/family.py"]
OFTEN = ["--set", "cpu_stats_ping_interval=0.1"]


def cpu_seconds(samples, percent):
    return sum(percent(now) / 100 * (now["time"] - before["time"]) for before, now in itertools.pairwise(samples))


def wait_for_samples(folder, more):
    def count():
        return run("memreport", "host", folder / "trace.zst", "--format", "csv", check=False).stdout.count("\n")

    wanted = count() + more
    wait_until(lambda: count() >= wanted)


def test_figures_agree_with_psutil(tmp_path):
    with job(tmp_path, FAMILY, *OFTEN) as running:
        root = psutil.Process(running.child)
        child, grandchild = root.children(recursive=True)
        wait_for_samples(tmp_path, 3)
        idle = sum(child.cpu_times()[:2])
        child.send_signal(signal.SIGUSR1)
        wait_until(lambda: sum(child.cpu_times()[:2]) > idle + 0.5)
        child.send_signal(signal.SIGUSR1)
        wait_for_samples(tmp_path, 20)
        busy = sum(child.cpu_times()[:2]) - idle
        own, *others = sizes = [process.memory_full_info() for process in (root, child, grandchild)]
        percents = [process.memory_percent() for process in (root, child, grandchild)]
        root.terminate()
        running.wait()

    tables = report("host", tmp_path / "trace.zst")
    samples = [row for row in tables["host"] if row["num_child_procs"] == 2]
    last = samples[-2]
    assert (last["mem_rss"], last["mem_vms"], last["mem_shared"]) == (own.rss, own.vms, own.shared)
    assert last["mem_rss_total"] == sum(size.rss for size in sizes) > 340 * MIB
    assert last["mem_vms_total"] == sum(size.vms for size in sizes)
    assert last["mem_pss_total"] == pytest.approx(sum(size.pss for size in sizes), rel=0.03)
    assert last["mem_percent"] == pytest.approx(percents[0], abs=0.001)
    assert last["child_mem_percent"] == pytest.approx(sum(percents[1:]) / 2, abs=0.001)
    assert last["host_total"] == psutil.virtual_memory().total
    assert last["cpu_percent"] == last["child_cpu_percent"] == 0
    assert cpu_seconds(samples, lambda row: 2 * row["child_cpu_percent"]) == pytest.approx(busy, rel=0.25)
    for process, size in zip((child, grandchild), others, strict=True):
        worker = only(tables["workers"], pid=process.pid)
        assert worker["private"] == pytest.approx(size.uss, abs=MIB)
        assert worker["pss"] == pytest.approx(size.pss, abs=2 * MIB)

    text = run("memreport", "host", tmp_path / "trace.zst").stdout
    assert len(text.splitlines()) < 30
    assert f"highest sampled RSS was {max(row['mem_rss'] for row in tables['host']) / MIB:.1f} MiB" in text
    assert f"--unfold shows all {len(tables['host'])}" in text


def test_a_lone_process_has_zeros_for_its_children_and_can_be_sampled_just_once(tmp_path):
    with job(tmp_path, counter(), *OFTEN, "--set", "cpu_stats_only_log_once=true") as running:
        wait_until(lambda: events_in(tmp_path / "trace.zst"))  # a second has passed
        finish(running)
    sample = only(report("host", tmp_path / "trace.zst")["host"])
    assert sample["num_child_procs"] == sample["child_cpu_percent"] == sample["child_mem_percent"] == 0
    assert sample["mem_rss_total"] == sample["mem_rss"] > 0


def test_memory_that_nears_the_cgroups_limit_is_sampled_out_of_turn_and_the_kill_is_told(tmp_path):
    """The cgroup is a folder of plain files, which only this memcap sees."""
    mounts = [line.split() for line in open("/proc/self/mountinfo")]  # noqa: SIM115
    old = [words[4] for words in mounts if words[-3] == "cgroup" and "memory" in words[-1].split(",")]
    new = [words[4] for words in mounts if words[-3] == "cgroup2"]
    if not old + new:
        pytest.skip("this host has no cgroups")
    limit, usage, events = (
        ("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control")
        if old
        else ("memory.max", "memory.current", "memory.events")
    )
    script = f"""
        mount -t tmpfs none {(old + new)[0]}
        put() {{ echo "$2" > {(old + new)[0]}/new; mv {(old + new)[0]}/new {(old + new)[0]}/$1; }}
        samples() {{ memreport host trace.zst --format csv 2>&1; }}
        seen() {{ for try in $(seq 1000); do samples | grep -q ",$1," && return; sleep 0.1; done; }}
        put {limit} 1000000; put {usage} 500000; put {events} 'oom_kill 0'
        mkfifo hold
        memcap --set cpu_stats_ping_interval=3600 {shlex.join(counter())} <>hold >pid &
        seen 500000; put {usage} 970000; seen 970000
        put {events} 'oom_kill 1'; kill -KILL $(cat pid); wait
    """
    closing = in_own_mounts(script, tmp_path).stderr
    tables = report("host", tmp_path / "trace.zst")
    assert [(row["cgroup_usage"], row["cgroup_limit"]) for row in tables["host"]] == [(500000, 10**6), (970000, 10**6)]
    assert "the kernel killed a process of its cgroup" in json.dumps(tables["notes"])
    assert "cgroup" in closing


@pytest.fixture(scope="module")
def loaders(tmp_path_factory):
    """Three DataLoaders side by side, forked from one import of PyTorch."""
    folder = tmp_path_factory.mktemp("loaders")
    script = f"""
import os, runpy, memcap, torch
main = runpy.run_path({str(SCRIPTS / "host/loader.py")!r})["main"]
for kind in ("strings", "cache", "array"):
    if not os.fork():
        with memcap.record(kind + ".zst"):
            main(kind, 12)
        os._exit(0)
assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
"""
    run(PYTHON, "-c", script, cwd=folder)
    return folder


@pytest.mark.parametrize(("kind", "verdict"), [("strings", "copying"), ("cache", "growing")])
def test_workers_that_leak_are_named(loaders, kind, verdict):
    workers = report("host", loaders / f"{kind}.zst")["workers"]
    text = run("memreport", "host", loaders / f"{kind}.zst").stdout
    assert [worker["verdict"] for worker in workers] == [verdict, verdict]
    assert all(f"Worker {worker['pid']} (pt_data_worker) keeps growing" in text for worker in workers)


def test_their_healthy_twin_is_not(loaders):
    assert [worker["verdict"] for worker in report("host", loaders / "array.zst")["workers"]] == ["steady", "steady"]
    assert "grow" not in run("memreport", "host", loaders / "array.zst").stdout
