"""No command replaces one of its inputs, and reading a trace replaces nothing."""

import os
import shutil

import pytest

from dump_support import saved
from handmade_dumps import training_snapshot
from support import report, run

STATISTICS = "rank_0_memory_stats.yaml"


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def profiled(record):
    options = ("--set", "collect_funcs.default=rank_candidates", "--set", "save_dir=results")
    return record("dumps/profiled.py", options=options, check=False).trace


@pytest.mark.parametrize(
    "command",
    [
        "memreport summary new -o new",
        "memreport summary - -o new < new",
        "memreport summary new -o link",
        "memreport summary link -o twin",
        "memreport diff new old -o old",
        "memreport check new --baseline old -o old",
        "memreport check new --baseline - -o old < old",
        "memreport check new --budget budget.yaml -o budget.yaml",
        "memreport check new --budget budget.yaml -o old",
        "memreport share new -o twin",
        "memreport repair new -o link",
        "memreport export new --to trace -o new",
        "memreport whatif trace.zst -c change.yaml -o change.yaml",
        "memcap -o job.sh -- sh job.sh",
        "memcap --force -o job.sh -- sh < job.sh",
        "memcap --force -o link -- true --data=new",
        "memcap --force -c profile.yaml -o profile.yaml -- true",
    ],
)
def test_no_command_replaces_an_input(profiled, tmp_path, command):
    for name in "new", "old":
        saved(tmp_path, training_snapshot(), name)
    shutil.copy(profiled, tmp_path)
    (tmp_path / "link").symlink_to("new")
    os.link(tmp_path / "new", tmp_path / "twin")
    texts = {
        "budget.yaml": "baseline: old",
        "change.yaml": "shard: 2",
        "profile.yaml": "enabled: true",
        "job.sh": "true",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    before = files_of(tmp_path)
    done = run("sh", "-c", command, cwd=tmp_path, check=False)
    assert done.returncode == (125 if command.startswith("memcap") else 2) and "is an input" in done.stderr
    assert files_of(tmp_path) == before


def written(*arguments):
    return [os.path.basename(row["path"]) for row in report("stats", *arguments)["files"]]


def test_the_recording_run_writes_to_save_dir_and_a_reader_beside_the_trace(profiled, tmp_path):
    theirs = profiled.parent / "results" / STATISTICS
    before = theirs.stat()
    trace = shutil.copy(profiled, tmp_path)
    assert written(trace) == written(trace) == [STATISTICS]
    assert sorted(os.listdir(tmp_path)) == [STATISTICS, "trace.zst"]
    assert (tmp_path / STATISTICS).read_text() == theirs.read_text()
    assert (theirs.stat().st_ino, os.listdir(theirs.parent)) == (before.st_ino, [STATISTICS])


@pytest.mark.parametrize("kind", ["file", "link", "dangling link"])
def test_whatever_has_the_name_is_left_alone(profiled, tmp_path, kind):
    inbox, notes = tmp_path / "inbox", tmp_path / "notes"
    inbox.mkdir()
    if kind != "dangling link":
        notes.write_text("mine")
    notes.rename(inbox / STATISTICS) if kind == "file" else (inbox / STATISTICS).symlink_to(notes)
    trace = shutil.copy(profiled, inbox)
    before = files_of(tmp_path)
    assert written(trace) == written(trace, "--save-dir", inbox) == ["rank_0_memory_stats.1.yaml"]
    (inbox / "rank_0_memory_stats.1.yaml").unlink()
    assert files_of(tmp_path) == before


def test_the_newest_run_takes_the_name_and_keeps_the_older_file(profiled, tmp_path):
    (tmp_path / STATISTICS).write_text("an earlier run's")
    assert written(profiled, "--save-dir", tmp_path, "--newest") == [STATISTICS]
    assert "rank_candidates" in (tmp_path / STATISTICS).read_text()
    assert (tmp_path / "rank_0_memory_stats.1.yaml").read_text() == "an earlier run's"


def test_a_link_does_not_lead_an_earlier_attempts_files_elsewhere(profiled, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "earlier_1").symlink_to("elsewhere")
    attempts = [shutil.copy(profiled, tmp_path / name) for name in ("a.zst", "b.zst")]
    assert "earlier_1" in run("memreport", "stats", *attempts, check=False).stderr
    assert not os.listdir(tmp_path / "elsewhere")


def test_the_files_of_a_piped_trace_go_to_the_working_directory(profiled, tmp_path):
    run("sh", "-c", f"cat {profiled} | memreport stats /dev/stdin", cwd=tmp_path)
    assert os.listdir(tmp_path) == [STATISTICS]
