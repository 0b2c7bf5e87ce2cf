"""check exits with 0 only when it proved every check."""

import json
import re

import pytest

from dump_support import saved
from handmade_dumps import block, entry, segment, snapshot, training_snapshot
from jobs import counter
from support import run

ROOMY = ("--max-peak", "100GiB")


@pytest.fixture(scope="module")
def traces(record):
    return record.play("explain/endings.py", no_gpu=True).folder


def check(*arguments):
    done = run("memreport", "check", *arguments, "--format", "json", check=False)
    assert done.returncode in (0, 1), done.stderr
    rows = json.loads(done.stdout)["checks"]
    assert rows and (done.returncode == 0) == all(row["passed"] for row in rows)
    return rows


def passes(*arguments):
    return all(row["passed"] for row in check(*arguments))


def reasons(*arguments):
    """Of an input that proves nothing at all."""
    rows = check(*arguments)
    assert all(not row["passed"] and row["reason"] for row in rows)
    words = " ".join(run("memreport", "check", *arguments, check=False).stdout.split())
    assert rows[0]["reason"] in words
    return " ".join(row["reason"] for row in rows)


def test_a_recording_that_stopped_itself_proves_every_kind_of_check(traces, tmp_path):
    budget = tmp_path / "budget.yaml"
    budget.write_text("max_reserved: 1GiB\nno_leaks: true\ncategories: {activation: 1GiB}\nmodules: {'0': 1GiB}")
    trace = traces / "healthy.zst"
    assert passes(trace, *ROOMY, "--baseline", trace, "--budget", budget)
    run("memreport", "share", trace, "--anonymize", "-o", tmp_path / "shared.zst")
    assert passes(tmp_path / "shared.zst", *ROOMY, "--no-leaks")


def test_no_cut_of_a_trace_passes_even_once_repaired(traces, tmp_path):
    data = (traces / "healthy.zst").read_bytes()
    cut, repaired = tmp_path / "cut.zst", tmp_path / "repaired.zst"
    for size in [len(data) // 2, len(data) - 1, *(found.start() - 8 for found in re.finditer(b"MCch|MCnd", data))]:
        cut.write_bytes(data[:size])
        assert "cut short" in reasons(cut, *ROOMY)
        assert "baseline" in reasons(traces / "healthy.zst", "--baseline", cut, "--tolerance", "100GiB")
        if not run("memreport", "repair", cut, "-o", repaired, check=False).returncode:
            assert reasons(repaired, *ROOMY)


def test_a_damaged_trace_or_a_part_of_one_does_not_pass(traces, tmp_path):
    whole = (traces / "healthy.zst").read_bytes()
    chunks = whole[: whole.index(b"MCch\x05")]  # the index that follows them repeats their descriptors
    for chunk in re.finditer(b"MCch[\x01-\x04]", chunks):
        data = bytearray(whole)
        data[data.index(b"\x28\xb5\x2f\xfd", chunk.start()) + 14] ^= 0xFF
        (tmp_path / "damaged.zst").write_bytes(data)
        assert "damaged" in reasons(tmp_path / "damaged.zst", *ROOMY)
    run("memreport", "export", traces / "healthy.zst", "--iteration", "1", "-o", tmp_path / "part.zst")
    assert "part of the run" in reasons(tmp_path / "part.zst", *ROOMY)


@pytest.mark.parametrize(
    ("name", "options", "why"),
    [
        ("crashed", ROOMY, "FileNotFoundError"),
        ("gave_up", ROOMY, "SystemExit"),
        ("empty", ROOMY, "No tensor"),
        ("one_rank", ROOMY, "no trace here of rank 0"),
        ("short", ("--no-leaks",), "record"),
        ("cpu", ("--max-reserved", "1GiB"), "no reserved figure"),
    ],
)
def test_what_cannot_tell_says_why(traces, name, options, why):
    assert why.lower() in reasons(traces / f"{name}.zst", *options).lower()


def test_a_narrower_question_can_still_be_proved(traces):
    assert passes(traces / "one_rank.zst", *ROOMY, "--rank", "1")
    assert passes(traces / "short.zst", *ROOMY)


def test_a_crashed_run_is_not_taken_for_a_wrong_budget(traces, tmp_path):
    (tmp_path / "budget.yaml").write_text("modules: {head: 1GiB}")
    assert "FileNotFoundError" in reasons(traces / "crashed.zst", "--budget", tmp_path / "budget.yaml")
    assert "FileNotFoundError" in reasons(traces / "crashed.zst", *ROOMY, "--device", "cuda:1")


def test_a_module_whose_calls_are_not_seen_proves_no_budget(traces, tmp_path):
    (tmp_path / "budget.yaml").write_text("modules: {'0': {peak_during: 1GiB}}")
    rows = check(traces / "compiled.zst", "--budget", tmp_path / "budget.yaml")
    assert any(row["passed"] is None and "compiled" in row["reason"] for row in rows)


def test_a_part_of_a_run_can_break_a_limit(traces):
    assert [row["passed"] for row in check(traces / "crashed.zst", "--max-peak", "1B")] == [False, False]


@pytest.mark.parametrize(("name", "why"), [("crashed", "FileNotFoundError"), ("empty", "No tensor"), ("cpu", "cpu")])
def test_a_baseline_must_be_proved_too(traces, name, why):
    assert why in reasons(traces / "healthy.zst", "--baseline", traces / f"{name}.zst", "--tolerance", "100GiB")


@pytest.mark.parametrize(
    ("script", "is_whole"),
    [("{} < /dev/null", True), ("mkfifo idle; {} <> idle | (read pid; kill -9 $pid)", False), ("true", False)],
)
def test_a_command_must_run_to_its_end(tmp_path, script, is_whole):
    run("memcap", "-q", "--", "sh", "-c", script.format(" ".join(counter())), cwd=tmp_path, check=False)
    assert passes(tmp_path / "trace.zst", *ROOMY) if is_whole else reasons(tmp_path / "trace.zst", *ROOMY)


def test_a_process_that_crashed_before_it_trained_counts(traces):
    assert "Another process" in reasons(traces / "healthy.zst", traces / "no_data.zst", *ROOMY)


def test_a_set_of_snapshots_must_have_every_rank(tmp_path):
    paths = [saved(tmp_path, training_snapshot(), f"rank{rank}.pickle") for rank in range(3)]
    assert passes(*paths, *ROOMY)
    assert "rank 1" in reasons(paths[0], paths[2], *ROOMY)


def test_a_snapshot_proves_only_what_it_could_have_shown(tmp_path):
    whole = saved(tmp_path, training_snapshot(6))
    assert passes(whole, "--max-peak", "57MiB", "--no-leaks") and not passes(whole, "--max-peak", "56MiB")
    (tmp_path / "budget.yaml").write_text("modules: {head: 1GiB}")
    assert "modules' own names" in reasons(whole, "--budget", tmp_path / "budget.yaml")
    old = segment(0, 100, [block(0, 100)])
    for entries in [], [entry("alloc", 100, 1), entry("free_requested", 100, 1), entry("free_completed", 100, 1)]:
        assert reasons(saved(tmp_path, snapshot(entries, [old])), *ROOMY)
    failed = training_snapshot()
    failed["device_traces"][0].append(entry("oom", None, 900, "net", device_free=1, time_us=1 << 51))
    assert "ran out of memory" in reasons(saved(tmp_path, failed), *ROOMY)


@pytest.mark.parametrize(
    "text", ["max_peak:", "categories:\n  gradient:", "modules:\n  '0': {at_peak: , peak_owned: 1GiB}"]
)
def test_a_key_with_no_value_does_not_turn_a_check_off(traces, tmp_path, text):
    (tmp_path / "budget.yaml").write_text(f"no_leaks: true\n{text}\n")
    done = run("memreport", "check", traces / "healthy.zst", "--budget", tmp_path / "budget.yaml", check=False)
    assert done.returncode == 2 and "has no value" in done.stderr
