"""memview on terminals of every kind, and on traces that are long, damaged or still growing."""

import os
import re
import signal
import subprocess
import time

import pytest

from support import ROOT, environment, only, report, run
from terminal import DOWN, ENTER, LEFT, TAB, Memview, Terminal

GENERATE = ROOT / "build" / "release" / "tests" / "bench" / "generate"
RESTORED = [b"\x1b[?1049l", b"\x1b[?25h", b"\x1b[?1000l"]  # the shell's screen, its cursor, and no mouse reports
VIEWS = ["Timeline", "Modules", "Live", "Segments", "Iterations", "Host", "Findings"]


@pytest.fixture
def trace(record):
    return record("viewer/awkward.py", no_gpu=True, env={"NO_GPU_MIB": 2048}, check=False).trace


def colours(viewer):
    cells = [cell for row in viewer.screen.buffer.values() for cell in row.values()]
    return {colour for cell in cells for colour in (cell.fg, cell.bg)} - {"default"}


def is_restored(viewer):
    since_taken = viewer.output[viewer.output.rindex(b"\x1b[?1049h") :]
    return all(sequence in since_taken for sequence in RESTORED) and viewer.modes() == viewer.first_modes


def test_with_no_terminal_it_says_to_use_memreport(trace):
    done = run("memview", trace, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "memreport" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.zst"], "missing.zst: No such file"),
        (["trace.zst", "--rank", "3"], "no rank 3"),
        (["trace.zst", "--device", "cuda:5"], "no device cuda:5"),
        (["trace.zst", "--depth", "0"], "--depth takes"),
        (["trace.zst", "--root", "absent"], "absent"),
        (["spike.py"], "spike.py"),
    ],
)
def test_bad_input_is_one_plain_line(trace, arguments, message):
    with Memview(*arguments, cwd=trace.parent, size=(200, 24)) as viewer:
        assert viewer.finish() == 2
        assert message in viewer.output.decode()
        assert viewer.modes() == viewer.first_modes


@pytest.mark.parametrize("how", ["q", "\x03", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored_however_it_ends(trace, how):
    with Memview(trace) as viewer:
        viewer.settle()
        assert viewer.modes() != viewer.first_modes
        viewer.send(how) if isinstance(how, str) else viewer.process.send_signal(how)
        assert viewer.finish() == -{"q": 0, "\x03": signal.SIGINT}.get(how, how)
        assert is_restored(viewer)


def test_it_ends_when_its_terminal_is_gone(trace):
    with Memview(trace) as viewer:
        viewer.settle().hang_up()
        assert viewer.process.wait(120) == -signal.SIGHUP


def test_ctrl_z_gives_the_shell_its_terminal_and_fg_takes_it_back(trace):
    with Terminal("bash", "--norc", "--noediting", "-i", env={"PS1": "ready> "}) as shell:
        shell.send(f"memview {trace}\n")
        shell.until("q quit")
        shell.send("\x1a")
        shell.until(lambda: re.search(rb"Stopped.*ready> $", shell.output, re.DOTALL))
        assert is_restored(shell)
        shell.resize(100, 30)
        shell.send("fg\n")
        shell.until(lambda: "q quit" in shell.lines[29])
        shell.send(TAB)
        shell.until(r"\[Modules\]")


def test_every_view_survives_any_size(trace):
    with Memview(trace) as viewer:
        first = viewer.settle().text
        for size in [(1, 1), (250, 70), (24, 6), (300, 7), (30, 90), (57, 13), (5, 40)]:
            viewer.resize(*size)
            for _ in VIEWS:
                viewer.send(TAB + DOWN + "g")
                viewer.read(0.05)
        viewer.resize(250, 70)
        viewer.until(lambda: "q quit" in viewer.lines[69])
        viewer.resize(80, 24)
        viewer.until(lambda: viewer.text == first)


def test_names_and_source_lines_never_act_on_the_terminal(trace):
    with Memview(trace, size=(120, 40)) as viewer:
        assert r"red\x1b[31m\x1b]0;owned\x07" in viewer.settle().text
        assert r"# \x1b[2J\x07 尖った" in viewer.show("Live").press(ENTER).text
        assert b"\x07" not in viewer.output and viewer.screen.title == ""


def test_wide_characters_keep_the_columns_in_line(trace):
    with Memview(trace, size=(120, 40)) as viewer:
        viewer.settle()
        rows = [viewer.screen.buffer[viewer.find(name)[1]] for name in ("入力層", "plain")]
        points = [[x for x in range(120) if row[x].data == "."] for row in rows]
        assert points[0] == points[1] != []


def test_no_color_tells_categories_apart_by_pattern(trace):
    with Memview(trace, env={"NO_COLOR": "1"}, size=(100, 40)) as viewer:
        patterns = re.findall(r"(\S) (?:parameter|gradient|activation|temporary|other) +[\d<]", viewer.settle().text)
        assert len(set(patterns)) == len(patterns) == 5
        for view in VIEWS:
            assert not colours(viewer.show(view))


def test_eight_colours_are_enough_and_the_background_is_left_alone(trace):
    with Memview(trace, env={"TERM": "xterm"}) as viewer:
        assert 4 <= len(colours(viewer.settle())) <= 8
        assert not re.search(rb"[34]8;[25];", viewer.output)
        assert {viewer.screen.buffer[0][x].bg for x in range(80)} == {"default"}


def test_a_locale_without_utf8_gets_only_ascii(trace):
    with Memview(trace, env={"LC_ALL": "C"}) as viewer:
        assert "??????" in viewer.settle().text
        for view in VIEWS:
            viewer.show(view)
        assert viewer.press("?").output.isascii()


def test_help_lists_the_promised_keys(trace):
    with Memview(trace, size=(80, 70)) as viewer:
        keys = re.findall(r"^  (\S+)  ", viewer.settle().press("?").text, re.MULTILINE)
        assert {"?", "q", "tab", "/", "u", "1-9"} < set(keys)
        assert "…" not in viewer.text


def test_it_works_under_tmux(trace, tmp_path):
    def tmux(*words):
        return run("tmux", "-u", "-S", tmp_path / "socket", "-f", os.devnull, *words, env={"LC_ALL": "C.UTF-8"}).stdout

    def see(text):
        deadline = time.monotonic() + 120
        while text not in tmux("capture-pane", "-p"):
            assert time.monotonic() < deadline, tmux("capture-pane", "-p")
            time.sleep(0.05)

    peak = only(report("summary", trace)["devices"], device="cuda:0")["peak_allocated"]
    tmux("new-session", "-d", "-x", "250", "-y", "70", "memview", trace, "--units", "B")
    try:
        see(f"▲ {peak} B")
        tmux("send-keys", "BTab", "BTab")
        see("[Host]")
    finally:
        tmux("kill-server")


def test_a_long_run_zooms_to_single_events_with_exact_figures(tmp_path):
    trace = tmp_path / "long.zst"
    run(GENERATE, trace, 1_200_000)
    peak = report("summary", trace)["devices"][0]["peak_allocated"]
    with Memview(trace, "--units", "B") as viewer:
        assert int(viewer.until(r"▲ (\d+) B")[1]) == peak
        positions = []
        viewer.settle().press("H" + "+" * 20)
        for _ in range(3):
            positions.append(int(viewer.press(LEFT).until(r"#(\d+) ")[1]))
            live = report("live", trace, "--at", f"#{positions[-1]}", "--by", "category")["live"]
            assert f"▲ {sum(row['bytes'] for row in live)} B" in viewer.text
        assert positions == [positions[0] - back for back in range(3)]


def test_several_files_are_one_run_whose_ranks_can_be_chosen(tmp_path):
    files = [tmp_path / "a.zst", tmp_path / "b.zst"]
    run(GENERATE, files[0], 1000, 0, 2, 3)
    run(GENERATE, files[1], 20000, 2, 1, 3)
    peaks = {row["rank"]: row["peak_allocated"] for row in report("summary", *files)["devices"]}
    assert peaks[2] > peaks[0]
    with Memview(*files, "--units", "B") as viewer:
        assert f"rank 2  cuda:0  peak {peaks[2]} B" in viewer.settle().lines[0]
        assert f"rank 0  cuda:0  peak {peaks[0]} B" in viewer.press("r").lines[0]
        assert f"rank 1  cuda:0  peak {peaks[1]} B" in viewer.show("Ranks").press(DOWN + ENTER).lines[0]


def test_keys_work_while_the_input_is_still_being_read(tmp_path):
    os.mkfifo(tmp_path / "slow")
    with Memview("slow", cwd=tmp_path) as viewer:
        viewer.until(r"Opening slow[\s\S]*loading")
        viewer.send("q")
        assert viewer.finish() == 0 and is_restored(viewer)


def test_a_damaged_trace_opens_with_a_warning(tmp_path):
    trace = tmp_path / "cut.zst"
    run(GENERATE, trace, 200_000)
    trace.write_bytes(trace.read_bytes()[: trace.stat().st_size * 2 // 3])
    with Memview(trace.name, "--units", "B", cwd=tmp_path) as viewer:
        assert f"peak {report('summary', trace)['devices'][0]['peak_allocated']} B" in viewer.settle().lines[0]
        assert re.search("cut.zst (ends early|is damaged)", viewer.lines[2])


def test_follow_waits_for_a_run_and_keeps_up_with_it(tmp_path):
    script = "import sys, torch\nkept = [torch.empty(int(line), dtype=torch.uint8) for line in sys.stdin]"
    command = ["memcap", "-q", "-o", "live.zst", "--", "python", "-c", script]
    with Memview("live.zst", "--follow", "--units", "B", cwd=tmp_path) as viewer:
        viewer.until("Waiting")
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(), cwd=tmp_path, bufsize=0) as job:
            for size, total in [(1_000_000, 1_000_000), (3_000_000, 4_000_000)]:
                job.stdin.write(b"%d\n" % size)
                viewer.until(f"peak {total} B[^▲]*▲[^▲]*▲ {total} B")
        assert "following" in viewer.lines[-1]
