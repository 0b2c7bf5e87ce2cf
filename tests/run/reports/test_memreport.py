"""The core reports, as a user calls them."""

import json

import pytest

import trace_reader
from support import MIB, SCRIPTS, only, run
from terminal import Terminal

ROOT = "LlamaForCausalLM"


@pytest.fixture
def llama(record):
    return record("train.py", "llama", "cuda", no_gpu=True)


def line_of(script, text):
    return next(number for number, line in enumerate((SCRIPTS / script).read_text().splitlines(), 1) if text in line)


def test_the_summary_is_the_default_and_fits_one_screen(llama):
    with Terminal("memreport", llama.trace, env={"NO_COLOR": "1"}) as terminal:
        assert terminal.finish() == 0
    lines = terminal.output.decode().splitlines()
    text = " ".join(lines)
    assert len(lines) <= 30 and max(map(len, lines)) <= 80
    assert f"{llama.truth['peak_allocated'] / MIB:.1f} MiB" in lines[0]
    for answer in ["iteration 2", "activation", ROOT, f"train.py:{line_of('train.py', 'loss = model(')}"]:
        assert answer in text


def test_memcap_ends_with_the_peak_and_where_to_look(llama):
    assert f"{llama.truth['peak_allocated'] / MIB:.1f} MiB" in llama.stderr
    assert "iteration 2" in llama.stderr and "memreport" in llama.stderr
    assert len(llama.stderr.splitlines()) <= 6


def test_a_trace_is_a_valid_zstd_stream(llama):
    assert run("zstd", "--test", llama.trace, check=False).returncode == 0


def test_depth_counts_from_the_root_that_is_named(llama):
    def names(*options):
        return {
            row["module"]: row["depth"] for row in llama.report("modules", "--device", "cuda:0", *options)["modules"]
        }

    assert names() == {ROOT: 1, f"{ROOT}.model": 2, f"{ROOT}.lm_head": 2, "(no module)": 1}
    assert names("--depth", 4)[f"{ROOT}.model.layers.0"] == 4
    below = {f"{ROOT}.model.layers": 1} | {f"{ROOT}.model.layers.{index}": 2 for index in range(4)}
    assert names("--root", "model.layers") == names("--root", f"{ROOT}.model.layers") == below


def test_iterations_follow_on_and_each_can_be_asked_for(llama):
    rows = llama.report("iterations", "--device", "cuda:0")["iterations"]
    assert [row["iteration"] for row in rows] == [0, 1, 2, 3]
    assert [row["start_allocated"] for row in rows[1:]] == [row["end_allocated"] for row in rows[:-1]]
    assert max(row["peak_allocated"] for row in rows) == llama.truth["peak_allocated"]
    first = llama.report("summary", "--device", "cuda:0", "--iteration", 1)["devices"][0]
    assert first["peak_allocated"] == rows[1]["peak_allocated"] < llama.truth["peak_allocated"]
    assert only(llama.report("modules", "--device", "0", "--iteration", "2-3")["modules"], module=ROOT)["calls"] == 2


@pytest.mark.parametrize("by", ["line", "code", "stack", "module", "category", "block"])
def test_live_memory_sums_to_the_total_however_it_is_grouped(llama, by):
    for at, total in [("peak", "peak_allocated"), ("end", "end_allocated"), ("1e6", "end_allocated")]:
        rows = llama.report("live", "--by", by, "--at", at, "--device", "cuda:0")["live"]
        assert sum(row["bytes"] for row in rows) == llama.truth[total]


def test_states_hold_the_peak_and_come_in_order(llama):
    rows = [row for row in llama.report("states", "--device", "cuda:0")["states"] if row["module"] == ROOT]
    edges = ["pre", "peak", "post"]
    assert [row["state"] for row in rows] == [f"{edge}_{name}" for name in ["forward", "backward"] for edge in edges]
    assert max(row["total"] for row in rows) == llama.truth["peak_allocated"]


@pytest.mark.parametrize(
    ("unit", "size", "digits"), [("b", 1, 0), ("KiB", 1024, 1), ("GIB", 1 << 30, 2), ("mb", 1e6, 1)]
)
def test_units_change_tables_and_not_json(llama, unit, size, digits):
    peak = llama.truth["peak_allocated"]
    assert f"{peak / size:.{digits}f} " in run("memreport", llama.trace, "--units", unit).stdout
    assert llama.report("summary", "--units", unit)["devices"][0]["peak_allocated"] == peak


@pytest.mark.parametrize("name", ["summary", "modules", "states", "iterations", "live"])
def test_every_report_has_every_format(llama, name):
    for format_name in ["table", "csv", "yaml", "markdown", "rst"]:
        text = run("memreport", name, llama.trace, "--format", format_name).stdout
        assert len(text.splitlines()) > 1, format_name


def test_a_trace_can_come_from_a_pipe_and_go_to_a_file(llama, tmp_path):
    run("sh", "-c", 'cat "$0" | memreport - --format json -o "$1"', llama.trace, tmp_path / "out.json")
    assert (
        json.loads((tmp_path / "out.json").read_text())["devices"][0]["peak_allocated"] == llama.truth["peak_allocated"]
    )


def test_a_cut_trace_is_read_with_a_warning_and_is_not_called_exact(llama, tmp_path):
    data = llama.trace.read_bytes()
    (tmp_path / "cut.zst").write_bytes(data[:-100])
    done = run("memreport", tmp_path / "cut.zst", "--format", "json")
    assert "ends early" in done.stderr
    assert {row["exact"] for row in json.loads(done.stdout)["devices"]} == {False}


def test_the_documented_format_is_enough_to_find_the_peak(llama):
    live, total, peak = {}, 0, 0
    for event in trace_reader.events(llama.trace):
        if event.device == 1 and event.kind == trace_reader.ALLOCATE:
            live[event.address] = event.size
            total += event.size
            assert event.values[0] == total
        elif event.device == 1 and event.kind == trace_reader.FREE:
            total -= live.pop(event.address)
        peak = max(peak, total)
    assert peak == llama.truth["peak_allocated"]
    assert trace_reader.facts(llama.trace)["ended"] == "exit 0"


@pytest.mark.parametrize(
    ("options", "available"),
    [
        (["--root", "modle"], f"{ROOT}.model"),
        (["--root", "model.layers.9"], "0, 1, 2, 3"),
        (["--units", "parsecs"], "GiB"),
        (["--rank", "5"], "rank 0"),
        (["--device", "cuda:3"], "cuda:0"),
        (["--iteration", "9"], "1 to 3"),
        (["--depth", "0"], "all"),
        (["--at", "oom"], "peak"),
        (["--at", "soon"], "seconds"),
    ],
)
def test_what_is_not_there_gets_one_line_that_says_what_is(llama, options, available):
    done = run("memreport", "modules", llama.trace, *options, check=False)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert available in done.stderr


@pytest.mark.parametrize("content", [None, b"", b"hello\n"])
def test_a_missing_empty_or_foreign_file_gets_one_line(tmp_path, content):
    path = tmp_path / "file.zst"
    if content is not None:
        path.write_bytes(content)
    done = run("memreport", path, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert str(path) in done.stderr


def test_a_misspelt_report_is_named(llama):
    assert "did you mean 'modules'" in run("memreport", "moduels", llama.trace, check=False).stderr


def test_output_never_replaces_the_trace(llama):
    before = llama.trace.read_bytes()
    assert run("memreport", llama.trace, "-o", llama.trace, check=False).returncode == 2
    assert llama.trace.read_bytes() == before
