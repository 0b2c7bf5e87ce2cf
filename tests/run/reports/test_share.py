"""share and repair: copies of a trace that tell the same story."""

import getpass
import gzip
import json
import re
import socket

import pytest

from dump_support import SECRET_ARGUMENTS, categories, contents, device, lines, recorded, saved
from handmade_dumps import MIB, entry, frames, snapshot, training_snapshot
from support import only, report, run


def shared(source, folder, *options, name="bug.zst"):
    done = run("memreport", "share", source, "-o", folder / name, *options)
    return folder / name, done.stdout


def owners(path):
    rows = report("modules", path, "--depth", "all", "--device", "cuda:0")["modules"]
    return [(row["module"], row["at_peak"], row["activation"], row["gradient"], row["temporary"]) for row in rows]


def test_a_shared_trace_holds_no_user_host_argument_or_folder(record, tmp_path):
    trace = recorded(record).trace
    path, summary = shared(trace, tmp_path)
    (script,) = {row["file"] for row in report("live", trace)["live"] if "write_dumps.py" in (row["file"] or "")}
    folders = [script.partition("/fixtures/")[0], str(trace.parent)]  # a kept recording may be another checkout's
    for text in getpass.getuser(), socket.gethostname(), "hunter2", SECRET_ARGUMENTS[1], *folders:
        word = re.compile(rb"(?<![a-zA-Z])" + re.escape(text.encode()) + rb"[\0/ -]")
        assert word.search(contents(trace)), text
        assert not word.search(contents(path)) and text not in summary, text
    for removed in ("user names", "host names", "command lines"):
        assert removed in summary


def test_a_shared_trace_tells_the_same_story(record, tmp_path):
    trace = recorded(record).trace
    path, summary = shared(trace, tmp_path)
    assert device(path) | {"host": None} == device(trace) | {"host": None}
    assert (owners(path), lines(path)) == (owners(trace), lines(trace))
    assert {row["file"] for row in report("live", path, "--device", "cuda:0")["live"]} == {"write_dumps.py"}
    assert f"{device(trace)['peak_allocated'] / MIB:.1f} MiB" in summary
    assert re.search(r"^\| PyTorch +\| \d", summary, re.MULTILINE) and "Recommender" in summary


def test_anonymize_renames_the_users_own_names(record, tmp_path):
    trace = recorded(record).trace
    path, summary = shared(trace, tmp_path, "--anonymize")
    for name in ("write_dumps", "fit_recommender", "Recommender", "Projector", "towers", "widen", "nightly"):
        assert name.encode() in contents(trace)
        assert name.encode() not in contents(path) and name not in summary
    assert b"Linear" in contents(path) and b"torch/optim/adam.py" in contents(path)
    assert [row[1:] for row in owners(path)] == [row[1:] for row in owners(trace)]
    assert lines(path) == lines(trace)


def test_anonymize_reaches_into_the_statistics_of_functions(record, tmp_path):
    trace = record("dumps/profiled.py", options=("--set", "collect_funcs.cpu=rank_candidates"), check=False).trace
    plain, _ = shared(trace, tmp_path, name="plain.zst")
    path, summary = shared(trace, tmp_path, "--anonymize")
    for name in ("rank_candidates", "Shortlist", "temperature", "QuotaError"):
        assert name.encode() in contents(plain)
        assert name.encode() not in contents(path) and name not in summary
    assert "function1" in run("memreport", "stats", path, cwd=tmp_path).stdout


def test_under_any_size_that_fits_the_peak_owners_and_failure_stay(record, tmp_path):
    trace = recorded(record).trace
    whole = shared(trace, tmp_path)[0].stat().st_size
    failure = only(report("oom", trace)["ooms"])
    path, most, fitted = tmp_path / "bug.zst.gz", whole * 9 // 10, 0
    while not (done := run("memreport", "share", trace, "-o", path, "--max-size", most, check=False)).returncode:
        assert path.stat().st_size <= most and "part of the run" in done.stdout
        most, fitted = path.stat().st_size * 97 // 100, fitted + 1
        for name in ("peak_allocated", "peak_iteration", "peak_phase", "peak_module", "end_allocated", "exact"):
            assert device(path)[name] == device(trace)[name]
        assert (owners(path), categories(path)) == (owners(trace), categories(trace))
        assert only(report("oom", path)["ooms"])["allocated"] == failure["allocated"]
        assert gzip.decompress(path.read_bytes())[8:14] == b"MEMCAP"
    assert fitted > 1 and "--max-size" in done.stderr


@pytest.mark.parametrize(
    "folder", ["/home/grace/secret-plan/", "C:\\Users\\grace\\secret-plan\\", "/mnt/secret-plan/home/grace/"]
)
def test_a_shared_dump_loses_its_folders_and_still_tells_libraries_apart(tmp_path, folder):
    def stack(*files):
        return frames(*((folder + file.replace("/", folder[-1]), "work", line) for line, file in enumerate(files, 1)))

    library = ("env/lib/python3.12/site-packages/timm/vit.py", "torchinductor_grace/ab/kernel.py")
    stacks = [stack("a/model.py", *library), stack("b/model.py", *library), stack("grace_notes.py")]
    source = saved(
        tmp_path, snapshot([entry("alloc", 4 * place, place + 1, frames=stacks[place]) for place in range(3)])
    )
    path, _ = shared(source, tmp_path)
    assert b"grace" not in contents(path) and b"secret-plan" not in contents(path)
    files = [row["file"] for row in report("live", path)["live"]]
    assert len(set(files)) == 3 and all(file.endswith(("model.py", "notes.py")) for file in files)


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    """Long enough to have a keyframe, and with its peak at the very end."""
    folder = tmp_path_factory.mktemp("long")
    dump = training_snapshot(2)
    history = dump["device_traces"][0]
    history += history[-13:] * 13 + [entry("alloc", 100, 500)]
    turn = [dict(item) for _ in range(400) for item in history[-14:-1]]
    history[-1:-1] = turn * 45
    run("memreport", "export", saved(folder, dump), "--to", "trace", "-o", folder / "long.zst")
    return folder / "long.zst"


def repaired(folder, data):
    (folder / "damaged.zst").write_bytes(data)
    done = run("memreport", "repair", folder / "damaged.zst", "-o", folder / "clean.zst", "--format", "json")
    run("zstd", "-t", folder / "clean.zst")
    return folder / "clean.zst", json.loads(done.stdout)


def test_repair_counts_what_damage_took_and_keeps_what_follows(long_trace, tmp_path):
    data = bytearray(long_trace.read_bytes())
    descriptors = [found.start() for found in re.finditer(b"MCch", data)]
    data[descriptors[3] - 20] ^= 0xFF
    path, said = repaired(tmp_path, data)
    before, after = (only(report("summary", trace)["processes"]) for trace in (long_trace, path))
    lost = only(said["losses"])["lost_events"]
    assert 0 < lost == after["lost_events"] == before["events"] - (after["events"] - 1)
    assert (device(path)["peak_allocated"], device(path)["exact"]) == (524 * MIB, False)


def test_repair_closes_a_trace_that_was_cut_short(long_trace, tmp_path):
    data = long_trace.read_bytes()
    path, said = repaired(tmp_path, data[: len(data) // 2])
    assert "ended early" in json.dumps(said["notes"])
    assert device(path) == device(tmp_path / "damaged.zst") and not device(path)["exact"]


def test_repair_of_a_sound_trace_changes_no_figure(record, tmp_path):
    trace = recorded(record).trace
    path, said = repaired(tmp_path, trace.read_bytes())
    assert not said["losses"] and "nothing was lost" in json.dumps(said["notes"])
    for name in ("summary", "iterations", "host"):
        assert report(name, path) | {"notes": None} == report(name, trace) | {"notes": None}
