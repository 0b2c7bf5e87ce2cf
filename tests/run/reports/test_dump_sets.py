"""Dumps as they come: several at once, from other accelerators, with little in them, and real ones."""

import copy

import pytest

from dump_support import device, saved
from handmade_dumps import (
    MIB,
    block,
    entry,
    frames,
    memory,
    segment,
    snapshot,
    span,
    training_profile,
    training_snapshot,
)
from support import only, report, run

REPORTS = [
    *("summary", "modules", "states", "iterations", "live", "host", "fsdp", "pipeline", "oom", "leaks", "stats"),
    *("ranks", "segments", "advice", "whatif --batch 2", "plan --budget 80GiB", "check --no-leaks", "diff {}"),
    *("export -o out.html", "export -o out.zst", "share -o shared.zst", "repair -o repaired.zst"),
]


def sized(size, index=0):
    """A snapshot that is known by its peak."""
    dump = snapshot([entry("alloc", 0, size, "net")])
    dump["device_traces"][:0] = [[]] * index
    return dump


def ranks_by_size(*paths, **options):
    return {row["peak_allocated"] // MIB: row["rank"] for row in report("summary", *paths, **options)["devices"]}


def write_all(folder, names, indices=None):
    paths = [folder / name for name in names]
    for size, path in enumerate(paths, 1):
        path.parent.mkdir(exist_ok=True)
        saved(path.parent, sized(size, indices[size - 1] if indices else 0), path.name)
    return paths


@pytest.mark.parametrize(
    ("names", "ranks"),
    [
        (["snapshot_rank10.pickle", "snapshot_rank2.pickle"], [10, 2]),
        (["rank3/snapshot.pickle", "rank1/snapshot.pickle"], [3, 1]),
        (["mem_10", "mem_2", "mem_0"], [10, 2, 0]),
        (["Rank-64_step5.pkl", "Rank-512_step7.pkl"], [64, 512]),
        (["rank_9_local_rank_1", "rank_0_local_rank_0"], [9, 0]),
        (["gpu3_step12", "gpu1_step13"], [3, 1]),
        (["lora_rank8/mem_1", "lora_rank8/mem_0"], [1, 0]),
        (["pid100231", "pid99870"], [1, 0]),
        (["node1_gpu0", "node0_gpu1", "node0_gpu0", "node1_gpu1"], [2, 1, 0, 3]),
        (["snapshot_step100", "snapshot_step200"], [0, 0]),
        (["iter_5/mem_1", "iter_5/mem_0", "iter_10/mem_0", "iter_10/mem_1"], [1, 0, 0, 1]),
        (["left", "right"], [0, 1]),
    ],
)
def test_ranks_come_from_the_names_in_whatever_order_they_are_given(tmp_path, names, ranks):
    paths = write_all(tmp_path, names)
    assert ranks_by_size(*paths) == ranks_by_size(*reversed(paths)) == dict(enumerate(ranks, 1))


def test_ranks_come_from_the_devices_where_names_do_not_tell(tmp_path):
    paths = write_all(tmp_path, ["a", "b", "c"], indices=[2, 0, 1])
    assert ranks_by_size(*paths) == {1: 2, 2: 0, 3: 1}
    assert "index of its device" in run("memreport", "ranks", *paths).stdout


def test_a_recorded_rank_comes_before_the_name(tmp_path):
    paths = [
        saved(tmp_path, {"distributedInfo": {"rank": rank}, "traceEvents": [memory(1, 0, size, size)]}, f"rank{size}")
        for size, rank in ((1, 5), (2, 4))
    ]
    assert ranks_by_size(*paths) == {1: 5, 2: 4}
    assert "read as the ranks" not in run("memreport", "ranks", *paths).stdout


def test_a_lone_dump_is_rank_0_and_two_of_one_rank_are_its_attempts(tmp_path):
    paths = write_all(tmp_path, ["rank2_step1", "rank2_step2"])
    assert ranks_by_size(paths[0]) == {1: 0}
    assert sorted((row["rank"], row["attempt"]) for row in report("summary", *paths)["devices"]) == [(2, 0), (2, 1)]


@pytest.mark.parametrize("command", [["export"], ["share"], ["share", "--anonymize"]])
def test_a_copy_of_a_set_keeps_its_ranks(tmp_path, command):
    run("memreport", *command, *write_all(tmp_path, ["mem_10", "mem_2"]), "-o", tmp_path / "all.zst")
    assert ranks_by_size(tmp_path / "all.zst") == {1: 10, 2: 2}


def profile_on(kind, index):
    """The training profile, and then a request that fails though the cache has room."""
    profile = copy.deepcopy(training_profile())
    profile["traceEvents"].append(memory(95, 0, 60, 32, "[OutOfMemory]"))
    for event in profile["traceEvents"]:
        if "Device Type" in event["args"]:
            event["args"] |= {"Device Type": kind, "Device Id": index}
    return profile


@pytest.mark.parametrize(
    ("kind", "index", "name"),
    [
        (12, 3, "xpu:3"),
        (13, -1, "mps:0"),
        (15, 1, "hpu:1"),
        (19, 0, "mtia:0"),
        (20, 7, "privateuseone:7"),
        (9, 0, "accelerator:0"),
    ],
)
def test_other_accelerators_have_their_own_names(tmp_path, kind, index, name):
    path = saved(tmp_path, profile_on(kind, index))
    for command in ("export", "share"):
        run("memreport", command, path, "-o", tmp_path / f"{command}.zst")
        assert device(tmp_path / f"{command}.zst", "--device", name, name=name)["peak_allocated"] == 58 * MIB


def xpu_snapshot():
    """With a queue's address for a stream, and a cache in pieces when a request fails."""
    dump = training_snapshot(6)
    dump["segments"] += [
        segment(100 * piece, 60, [block(100 * piece, 2), block(100 * piece + 2, 58, "inactive")])
        for piece in range(1, 9)
    ]
    dump["device_traces"][0].append(entry("oom", None, 90, "net", device_free=0))
    for item in dump["segments"] + dump["device_traces"][0]:
        item["stream"] = 0x55AA00
    return dump | {"allocator_settings": {"PYTORCH_ALLOC_CONF": "", "expandable_segments": False}}


@pytest.mark.parametrize("dump", [profile_on(12, 0), xpu_snapshot()], ids=["profile", "snapshot"])
def test_no_report_speaks_of_cuda_on_another_accelerator(tmp_path, dump):
    path = saved(tmp_path, dump)
    assert only(report("summary", path)["devices"])["device"] == "xpu:0"
    for command in REPORTS:
        done = run("memreport", *command.format("dump").split(), "dump", check=False, cwd=tmp_path)
        said = (done.stdout + done.stderr).replace(str(tmp_path), "").lower()
        assert not any(word in said for word in ("cuda", "cudnn", "nvidia")), said
    run("memreport", "export", path, "-o", tmp_path / "again.pickle")
    assert only(report("summary", tmp_path / "again.pickle")["devices"])["device"] == "xpu:0"


def test_a_snapshots_accelerator_shows_in_its_allocators_frames(tmp_path):
    stack = frames(("train.py", "main", 3), ("??", "c10_npu::NPUCachingAllocator::malloc(int)", 0))
    path = saved(tmp_path, snapshot([entry("alloc", 0, 4, frames=stack)]))
    assert device(path, name="privateuseone:0")["peak_allocated"] == 4 * MIB


def profile_without_gpu_memory():
    events = []
    for step in range(8):
        cpu = {"Device Type": 0, "Device Id": -1}
        events += [
            span(10 * step, 9, "Optimizer.step#SGD.step", "user_annotation"),
            span(10 * step, 1, "gemm", "kernel"),
        ]
        events += [memory(10 * step + 1, 0, 1, 1, **cpu), memory(10 * step + 2, 0, -1, 0, **cpu)]
    return events


BLIND = {
    "profile_memory=True": profile_without_gpu_memory(),
    "no memory events": snapshot([], [segment(0, 512, [block(0, 512)])]),
    "max_entries": snapshot([entry("alloc", 511, 1, "net")], [segment(0, 512, [block(0, 511), block(511, 1)])]),
}


@pytest.mark.parametrize("remedy", BLIND)
def test_a_dump_that_could_show_nothing_says_so_everywhere_and_gets_no_all_clear(tmp_path, remedy):
    saved(tmp_path, BLIND[remedy])
    for command in REPORTS:
        done = run("memreport", *command.format("dump").split(), "dump", check=False, cwd=tmp_path)
        said = " ".join((done.stdout + done.stderr).split())
        assert remedy in said or " -o " in command or done.returncode == 2, (command, said)
        assert not any(words in said for words in ("No leak", "cpu peaked", "No allocation failed")), (command, said)
        assert done.returncode or not command.startswith("check")


def test_a_profile_of_the_cpu_alone_and_one_with_gpu_memory_lack_nothing(tmp_path):
    on_cpu = [event for event in profile_without_gpu_memory() if event.get("cat") != "kernel"]
    for events in (on_cpu, [*training_profile()["traceEvents"], span(0, 1, "gemm", "kernel")]):
        assert "Warning" not in run("memreport", saved(tmp_path, events)).stdout


def test_a_profilers_step_does_not_make_inference_training(tmp_path):
    events = [span(0, 9, "ProfilerStep#1", "user_annotation"), span(1, 5, "nn.Module: Net_0"), memory(2, 0, 4, 4)]
    assert only(report("iterations", saved(tmp_path, events))["iterations"], iteration=1)["kind"] == "evaluation"


def test_backward_passes_count_iterations_where_there_is_no_module_or_optimizer(tmp_path):
    step = [entry("alloc", 0, 4, "input"), entry("alloc", 4, 2, "backward")]
    step += [entry("free_completed", 0, 4), entry("free_completed", 4, 2)]
    path = saved(tmp_path, snapshot(step * 3))
    assert (only(report("summary", path)["processes"])["iterations"], device(path)["peak_iteration"]) == (3, 1)


def test_every_report_answers_or_explains_on_real_dumps(dumps, tmp_path):
    for index, path in enumerate([*dumps.glob("*.pickle"), *dumps.glob("*.json.gz")]):
        folder = tmp_path / str(index)
        folder.mkdir()
        run("memreport", "export", path, "-o", folder / "dump.zst")  # reading it once is most of the cost
        for command in REPORTS:
            done = run("memreport", *command.format("dump.zst").split(), "dump.zst", check=False, cwd=folder)
            may_refuse = command.split()[0] in ("states", "host", "stats", "segments", "whatif", "plan", "check")
            assert done.returncode in ((0, 1, 2) if may_refuse else (0,)), (path, command, done.stderr)
            assert done.stdout or done.stderr, (path, command)
