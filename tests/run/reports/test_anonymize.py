"""share --anonymize keeps none of the user's names, and whose a file is follows from where it is installed."""

import re

import pytest

from dump_support import contents, lines, saved
from handmade_dumps import entry, frames, memory, snapshot, span
from support import ROOT, only, report, run

MARKER = re.compile(rb"zebra|4155550123|90210|acme", re.IGNORECASE)
SETTINGS = (
    "collect_funcs.default=zebra_step,zebra_unused",
    "memory_hooks.post_forward_hooks=__main__.zebra_note",
    "memory_hooks.pre_forward_hooks=__main__.zebra_broken",
    "save_hook_attrs=zebra_number,zebra_text,zebra_mapping,rss_diff",
    "fsdp_mem_tracker_root_module=ZebraNet",
    "save_dir=zebra_results",
    "cpu_stats_ping_interval=0.1",
)


@pytest.fixture(scope="module")
def job(record):
    options = [word for setting in SETTINGS for word in ("--set", setting)]
    env = {"MASTER_ADDR": "zebra-master", "SLURM_JOB_NODELIST": "zebranode[1-2]"}
    done = record("sharing/zebra_job.py", "--zebra", no_gpu=True, env=env, options=options, check=False)
    assert "ZebraError: zebra" in done.stderr
    return done.trace


def anonymized(source, folder):
    """The copy, after a search of it and of what was printed."""
    done = run("memreport", "share", source, "--anonymize", "-o", folder / "bug.zst")
    left = contents(folder / "bug.zst") + b"\0" + (done.stdout + done.stderr).encode()
    assert not [text for text in left.split(b"\0") if MARKER.search(text)]
    return folder / "bug.zst"


def test_the_job_plants_every_kind_of_marker(job):
    planted = (
        "zebra_job.py zebra_installed_work zebra_made ZebraNet 4155550123 zebra_buffer ZebraOptimizer zebra_state "
        "zebra_number zebra_key zebra_broken zebra_worker ZebraError zebra-master zebra_results zebra_unused"
    )
    held = contents(job)
    assert [word for word in [*planted.split(), "zebra span"] if word.encode() not in held] == []


@pytest.mark.parametrize("name", ["trace.zst", "snapshot.pickle", "profile.json"])
def test_no_marker_is_left_and_the_story_is_the_same(job, tmp_path, name):
    source = job.with_name(name)
    assert MARKER.search(contents(source))
    assert sorted(lines(anonymized(source, tmp_path))) == sorted(lines(source))


def test_what_is_public_stays(job, tmp_path):
    path = anonymized(job, tmp_path)
    for kept in b"torch/nn/modules/linear.py", b"weight float32[8,8]", b"\x002.9.0\0", b"\0max_split_size_mb:64\0":
        assert kept in contents(path)
    modules = [row["module"] for row in report("modules", path, "--depth", "all", "--device", "cuda:0")["modules"]]
    assert [name.rpartition(".")[2] for name in modules if name[-2:] in (".0", ".1")] == ["0", "1"]
    assert not only(report("summary", path)["devices"], device="cuda:0")["exact"]
    statistics = report("stats", path)
    assert "=7" in statistics["module_attributes"][0]["other_attributes"] and statistics["files"]


def test_every_topic_that_capture_records_is_known_to_be_ours():
    """Or an anonymized copy would lack it, and its reports would differ."""
    sources = "".join(path.read_text() for path in (ROOT / "capture").rglob("*.py"))
    topics = set(re.findall(r'_agent\.record\(\s*"([a-z_.]+)"', sources)) - {"profile.warning"}
    known = re.findall(r"[a-z_.]+", (ROOT / "analyze/export/scrub_facts.c").read_text())
    assert topics and topics <= set(known)


def test_live_names_the_projects_own_lines(job):
    functions = {row["function"] for row in report("live", job, "--device", "cuda:0", "--root", "")["live"]}
    assert {f"zebra_{number}_work" for number in ("one", "two", "three", "four", "five")} <= functions
    assert "zebra_installed_work" not in functions


def test_by_default_folders_hosts_and_paths_go_and_names_stay(job, tmp_path):
    run("memreport", "share", job, "-o", tmp_path / "bug.zst")
    left = contents(tmp_path / "bug.zst")
    for gone in (
        "acme",
        "Lib/",
        "/zebra/",
        "zebra-master",
        "zebranode",
        "zebra_results",
        "zebra_folder",
        "--zebra",
        str(job.parent),
    ):
        assert gone.encode() not in left, gone
    assert b"\0zebra_two.py\0" in left and b"ZebraNet" in left


@pytest.mark.parametrize(
    ("own", "libraries"),
    [
        ("C:\\zebra\\Lib\\zebra.py", ["C:\\Python\\Lib\\threading.py", "C:\\Python\\Lib\\site-packages\\zebra\\a.py"]),
        ("/zebra/torch/utils/zebra.py", ["/zebra/src/torch/nn/modules/module.py", "/zebra/src/torch/nn/init.py"]),
        ("/zebra/contextlib.py", ["/zebra/lib/python3.12/contextlib.py", "/zebra/lib/python3.12/zebra.py"]),
        ("datasets/zebra.py", ["transformers/trainer.py", "torch/optim/adam.py", "contextlib.py"]),
    ],
)
def test_a_dumps_own_file_is_told_from_its_libraries(tmp_path, own, libraries):
    stack = frames((own, "zebra_work", 1), *((file, "run", 2) for file in libraries))
    source = saved(tmp_path, snapshot([entry("alloc", 0, 1, frames=stack)], zebra_key=1))
    assert only(report("live", source)["live"])["function"] == "zebra_work"
    assert lines(anonymized(source, tmp_path)) == [(1, 1 << 20)]
    run("memreport", "share", source, "-o", tmp_path / "plain.zst")
    assert lines(tmp_path / "plain.zst") == [(1, 1 << 20)]


def test_a_profiles_own_fields_are_not_trusted(tmp_path):
    events = [span(0, 9, "Optimizer.step#Zebra.step", "user_annotation"), memory(1, 0, 1, 1)]
    profile = {
        "traceEvents": [event | {"pid": "zebra"} for event in events],
        "host_name": "zebra",
        "deviceProperties": [{"id": 0, "name": "zebra", "totalGlobalMem": 1 << 30}],
    }
    assert lines(anonymized(saved(tmp_path, profile), tmp_path))


def test_real_dumps_keep_their_lines_and_devices(dumps, tmp_path):
    for name in "windows.pickle", "compiled.pickle", "h100-bert.json.gz":
        assert sorted(lines(anonymized(dumps / name, tmp_path)), key=str) == sorted(lines(dumps / name), key=str)
    assert b"NVIDIA H100" in contents(tmp_path / "bug.zst")
