"""memview on a real terminal: its figures against memreport's, and getting from a peak to a line."""

import csv
import re
from pathlib import Path

import pytest

from distributed import on_two_ranks
from support import MIB, SCRIPTS, only, report, run
from terminal import BACK, CLEAR, DOWN, ENTER, LEFT, RIGHT, Memview

WIDE = (200, 60)


@pytest.fixture
def llama(record):
    return record("train.py", "llama", "cuda", no_gpu=True)


@pytest.fixture
def awkward(record):
    return record("viewer/awkward.py", no_gpu=True, env={"NO_GPU_MIB": 2048}, check=False)


def in_bytes(recording, *options, size=WIDE, **more):
    return Memview(recording.trace, "--units", "B", *options, size=size, **more)


def cursor(viewer):
    """Its position and the bytes there, from the Timeline view."""
    return int(viewer.until(r"^ +#(\d+) ")[1]), int(viewer.until(r"^ ▲ (\d+) B")[1])


def table(viewer, heading):
    """The rows under the line that holds `heading`, each as its words, without bars or fold marks."""
    rows = [re.sub("[█-▏▁-▇▸▾┃╎·]", " ", line).split() for line in viewer.lines[viewer.find(heading)[1] + 1 : -1]]
    return [row for row in rows if row and row[0] not in ("──", "B")]


def names(viewer):
    return {row[0] for row in table(viewer, "at_cursor")}


def saved(viewer, folder):
    path = folder / f"{len(list(folder.iterdir()))}.csv"
    viewer.press(f"e{CLEAR}{path}{ENTER}")
    return list(csv.DictReader(path.read_text().splitlines()))


def at(recording, name, position, *options):
    return recording.report(name, "--at", f"#{position}", "--device", "cuda:0", *options)[name]


def test_opens_at_pytorchs_peak_with_memreports_categories(llama):
    with in_bytes(llama) as viewer:
        viewer.settle()
        assert f"peak {llama.truth['peak_allocated']} B, reserved {llama.truth['peak_reserved']} B" in viewer.lines[0]
        assert cursor(viewer)[1] == llama.truth["peak_allocated"]
        legend = {name: int(size) for name, size in re.findall(r"■ (\w+) +(\d+)$", viewer.text, re.MULTILINE)}
    categories = llama.report("summary", "--device", "cuda:0")["categories"]
    assert {name: size for name, size in legend.items() if size} == {
        row["category"]: row["at_peak"] for row in categories if row["at_peak"]
    }


def test_every_module_has_memreports_figures_wherever_the_cursor_is(llama, tmp_path):
    at_peak = llama.report("modules", "--depth", "all", "--device", "cuda:0")["modules"]
    with in_bytes(llama) as viewer:
        position, _ = cursor(viewer.settle().press(LEFT * 17 + "..."))
        root = table(viewer, "at_cursor")[0]
        rows = saved(viewer.press("0"), tmp_path)
    there = at(llama, "modules", position, "--depth", "all")
    columns = ["at_peak", "peak_during", "peak_owned", "calls"]
    assert root[:6] == [at_peak[0]["module"], str(there[0]["at_peak"]), *(str(at_peak[0][name]) for name in columns)]
    assert there[0]["at_peak"] != at_peak[0]["at_peak"]
    assert {row["module"] for row in rows} == {row["module"] for row in at_peak}
    for row in rows:
        expected, now = only(at_peak, module=row["module"]), only(there, module=row["module"])
        assert [int(row[name]) if row[name] else None for name in columns] == [expected[name] for name in columns]
        assert (int(row["at_cursor"]), int(row["activation"])) == (now["at_peak"], now["activation"])


def test_live_blocks_equal_memreports_by_every_grouping(llama, tmp_path):
    with in_bytes(llama) as viewer:
        position, total = cursor(viewer.settle().press("L"))
        viewer.show("Live")
        for grouping in ["line", "code", "stack", "module", "category", "block"]:
            assert f"[{grouping}]" in viewer.text
            expected = at(llama, "live", position, "--by", grouping)
            rows = saved(viewer, tmp_path)
            shared = ["bytes", "blocks", *(name for name in ("line", "module", "category") if name in expected[0])]
            assert [[row[name] for name in shared] for row in rows] == [
                ["" if row[name] is None else str(row[name]) for name in shared] for row in expected
            ]
            assert sum(int(row["bytes"]) for row in rows) == total
            assert table(viewer, "bytes (B)")[0][0] == str(expected[0]["bytes"])
            viewer.press("b")


def test_iterations_equal_memreports_and_the_cursor_visits_their_peaks(llama):
    expected = llama.report("iterations", "--device", "cuda:0")["iterations"]
    columns = ["iteration", "start_allocated", "peak_allocated", "end_allocated", "peak_reserved"]
    with in_bytes(llama) as viewer:
        viewer.settle().press("^")
        assert [cursor(viewer.press("]"))[1] for _ in expected[1:]] == [row["peak_allocated"] for row in expected[1:]]
        viewer.show("Iterations").until("training")
        assert [row[:5] for row in table(viewer, "start_allocated")] == [
            [str(row[name]) for name in columns] for row in expected
        ]
        viewer.press(f"g{DOWN}{ENTER}")
        assert cursor(viewer)[1] == expected[1]["peak_allocated"]
        assert all(phase in viewer.text for phase in ["[Timeline]", "forward╌", "backward╌"])


def test_a_mark_shows_what_changed_since(llama, tmp_path):
    with in_bytes(llama) as viewer:
        mark, before = cursor(viewer.settle().press("m"))
        position, after = cursor(viewer.press("LL"))
        assert f"({after - before:+} B since the mark)" in viewer.text
        modules = saved(viewer, tmp_path)
        lines = saved(viewer.show("Live").press("b"), tmp_path)
    old, new = at(llama, "modules", mark), at(llama, "modules", position)
    assert {row["module"]: int(row["change"]) for row in modules} == {
        a["module"]: b["at_peak"] - a["at_peak"] for a, b in zip(old, new, strict=True)
    }
    assert sum(int(row["change"]) for row in lines) == after - before != 0


def test_depth_keys_folding_and_sorting_shape_the_tree(llama):
    with in_bytes(llama, "--depth", "1", size=(160, 80)) as viewer:
        assert names(viewer.show("Modules")) == {"LlamaForCausalLM", "(no"}
        assert names(viewer.press(ENTER)) == {"LlamaForCausalLM", "model", "lm_head", "(no"}
        assert {"0", "3", "mlp"} & names(viewer.press("4")) == {"0", "3"}
        viewer.click(*viewer.find("peak_during"))
        assert "↓peak_during" in viewer.text
        layers = [int(row[3]) for row in table(viewer, "at_cursor") if row[0].isdigit()]
        assert len(set(layers)) == 4 and layers == sorted(layers, reverse=True)
        viewer.press("S")
        assert [int(row[3]) for row in table(viewer, "at_cursor") if row[0].isdigit()] == sorted(layers)


def test_a_root_narrows_the_tree_until_it_is_left(llama):
    expected = llama.report("modules", "--root", "model", "--device", "cuda:0")["modules"]
    with in_bytes(llama, "--root", "model") as viewer:
        assert names(viewer.settle()) == {
            expected[0]["module"],
            *(row["module"].split(".")[-1] for row in expected[1:]),
        }
        assert "lm_head" in names(viewer.press(BACK + BACK))


def test_a_search_leads_from_a_folded_module_to_its_source_line(llama):
    name = "LlamaForCausalLM.model.layers.2.mlp"
    owned = only(llama.report("modules", "--depth", "all", "--device", "cuda:0")["modules"], module=name)
    largest = llama.report("live", "--root", name, "--by", "code", "--device", "cuda:0")["live"][0]
    with in_bytes(llama) as viewer:
        viewer.show("Modules").press(f"/layers.2.mlp{ENTER}")
        assert f"{name} (LlamaMLP)" in viewer.text
        assert f"activation {owned['activation']}" in viewer.lines[-2]
        assert f"{owned['at_peak']} B in {name}" in viewer.press("v").text
        viewer.press(ENTER)
        assert viewer.find("Your code")[1] < viewer.find("Libraries")[1] < viewer.find("The whole stack")[1]
        assert re.search(r"▸ +\d+ +loss = model\(\*\*make_batch\(\)\)\.loss", viewer.text)
        assert Path(largest["file"]).read_text().splitlines()[largest["line"] - 1].strip() in viewer.text
        assert "[Modules]" in viewer.press(BACK + BACK).text


def test_units_change_everywhere(llama):
    peak = llama.truth["peak_allocated"]
    with Memview(llama.trace) as viewer:
        assert viewer.settle().text.count(f"{peak / MIB:.1f} MiB") == 2
        assert viewer.press("u").text.count(f"{peak / (1 << 30):.2f} GiB") == 2
        assert "at_cursor (GiB)" in viewer.text


def test_a_spike_of_one_event_tops_the_chart_at_every_zoom(awkward):
    peak = only(awkward.report("summary")["devices"], device="cuda:0")["peak_allocated"]
    assert peak > 200 * MIB
    with in_bytes(awkward, size=(80, 24)) as viewer:
        viewer.settle().press("y")
        for _ in range(12):
            x, axis = viewer.find("▲")
            top = next(y for y, line in enumerate(viewer.lines) if re.search("[┤│]", line))
            assert viewer.lines[top][x] == "█" and axis - top > 5
            viewer.press("+")
        position, _ = cursor(viewer)
        assert cursor(viewer.press(RIGHT)) == (position + 1, peak - 200 * MIB)
        assert f"free {200 * MIB} B" in viewer.text


def test_the_mouse_moves_the_cursor_zooms_and_opens(llama):
    with in_bytes(llama) as viewer:
        peak, _ = cursor(viewer.settle())
        position, size = cursor(viewer.click(150, 10))
        assert position != peak and viewer.find("▲")[0] == 150
        assert size == sum(row["bytes"] for row in at(llama, "live", position))
        iterations = viewer.lines[viewer.find("▲")[1]].count("┬")
        assert viewer.click(150, 10, button=64).lines[viewer.find("▲")[1]].count("┬") < iterations
        viewer.click(*viewer.find("▸ model")).click(*viewer.find("▸ model"))
        assert "▾ model" in viewer.text
        assert "[Live]" in viewer.click(*viewer.find("Live")).text


def test_a_failure_and_a_leak_are_each_a_key_from_their_moment(awkward):
    failure = awkward.report("oom")["ooms"][0]
    script = (SCRIPTS / "viewer/awkward.py").read_text().splitlines()
    leaking = next(number for number, line in enumerate(script, 1) if "# the leak" in line)
    with in_bytes(awkward) as viewer:
        assert failure["fatal"] is True
        assert "Ran out of memory" in viewer.settle().text
        position, allocated = cursor(viewer.press("o"))
        assert allocated == failure["allocated"]
        assert f"out of memory, asking for {failure['requested']} B" in viewer.text
        viewer.press("^").show("Findings").until("leak")
        assert f"awkward.py:{leaking}" in viewer.press(f"/leak{ENTER}").text
        assert cursor(viewer.press(f"g{ENTER}"))[0] == position


def test_the_segment_map_adds_up_to_what_pytorch_reserved(awkward, tmp_path):
    failure = awkward.report("oom")["ooms"][0]
    with in_bytes(awkward) as viewer:
        viewer.settle().press("o").show("Segments")
        assert f"{failure['reserved']} B reserved" in viewer.text
        assert f"largest free block is {failure['largest_free']} B" in viewer.text
        rows = saved(viewer, tmp_path)
        assert sum(int(row["allocated"]) for row in rows) == failure["allocated"]
        index = next(index for index, row in enumerate(rows) if 0 < int(row["free"]) < int(row["reserved"]))
        assert re.search("▇.*·|·.*▇", viewer.lines[viewer.find("largest_free")[1] + 1 + index])
        viewer.press(DOWN * index + ENTER)
        assert f"{rows[index]['allocated']} B in the segment at {rows[index]['address']}" in viewer.text


def test_the_host_view_gives_memreports_samples(llama, tmp_path):
    samples = llama.report("host")["host"]
    with in_bytes(llama) as viewer:
        viewer.show("Host").until("highest sampled RSS")
        assert f"RSS was {max(row['mem_rss'] for row in samples)} B" in viewer.text
        viewer.press("H" * len(samples) + RIGHT)
        assert re.search(rf"mem_rss +{samples[1]['mem_rss']}$", viewer.text, re.MULTILINE)
        assert [int(row["mem_rss"]) for row in saved(viewer, tmp_path)] == [row["mem_rss"] for row in samples]


def test_another_device_has_its_own_peak(llama):
    cpu = only(llama.report("summary")["devices"], device="cpu")
    with in_bytes(llama) as viewer:
        assert f"cpu  peak {cpu['peak_allocated']} B" in viewer.settle().press("d").lines[0]
        assert cursor(viewer)[1] == cpu["peak_allocated"]


def test_saving_never_replaces_a_file_unasked_nor_the_trace_at_all(llama, tmp_path):
    (tmp_path / "modules.csv").write_text("mine")
    trace = llama.trace.read_bytes()
    with Memview(llama.trace, cwd=tmp_path) as viewer:
        viewer.settle().press(f"e{ENTER}")
        viewer.send(f"e{CLEAR}modules.csv{ENTER}")
        viewer.until("It exists")
        viewer.press(f"{CLEAR}{llama.trace}{ENTER}{ENTER}")
    assert (tmp_path / "modules.1.csv").read_text().startswith(("rank", "module"))
    assert (tmp_path / "modules.csv").read_text() == "mine"
    assert llama.trace.read_bytes() == trace


def test_a_snapshot_opens_from_a_pipe(llama, tmp_path):
    snapshot = tmp_path / "snapshot.pickle"
    run("memreport", "export", llama.trace, "--to", "snapshot", "-o", snapshot)
    peak = report("summary", snapshot)["devices"][0]["peak_allocated"]
    with Memview("-", "--units", "B", stdin=snapshot, size=WIDE) as viewer:
        assert cursor(viewer.settle())[1] == peak
        assert "inferred" in viewer.lines[1]


def test_every_real_dump_shows_memreports_peak_and_every_view(dumps):
    for dump in [*dumps.glob("*.pickle"), *dumps.glob("*.json.gz")]:
        with Memview(dump, "--units", "B", size=(120, 24)) as viewer:
            shown = int(viewer.until(r"peak (\d+) B")[1])
            assert shown in [row["peak_allocated"] for row in report("summary", dump)["devices"]]
            viewer.settle().press("ml+]t" + f"\t{DOWN}{LEFT}" * 7)
            assert "[Timeline]" in viewer.text


def test_a_what_if_is_drawn_over_the_recording_with_memreports_figures(llama, tmp_path):
    predicted = tmp_path / "predicted.zst"
    expected = llama.report("whatif", "--checkpoint", "uniform", "--device", "cuda:0")["whatif"][0]
    run("memreport", "whatif", llama.trace, "--checkpoint", "uniform", "-o", predicted)
    row = rf"allocated +{expected['recorded_peak']} +{expected['predicted_peak']} "
    with in_bytes(llama) as viewer:
        assert "┏" not in viewer.settle().text
        assert "unknown option '--nonsense'" in viewer.press(f"w--nonsense{ENTER}").text
        assert re.search(row, viewer.press(f"w{CLEAR}--checkpoint uniform{ENTER}").text)
        assert "Predicted, not recorded" in viewer.text
        assert viewer.show("Timeline").find("┏")[1] > 3
        assert "┏" not in viewer.press(f"w{CLEAR}{ENTER}").text
    with in_bytes(llama, predicted) as viewer:
        assert re.search(row, viewer.show("What-if").text)


@pytest.mark.parametrize(
    ("name", "rank", "order"),
    [("GPipe", 0, "F0 F1 F2 F3 F4 F5 B0 B1 B2 B3 B4 B5"), ("Kept", 1, "F0 B0 F1 B1 F2 B2 F3 B3 F4 B4 F5 B5")],
)
def test_each_rank_has_a_lane_of_microbatches_in_its_schedules_order(record, name, rank, order):
    case = on_two_ranks(record, name)
    with Memview(case.trace, "--rank", rank, size=(250, 50)) as viewer:
        viewer.show("Iterations").press(f"g/{case.last}{ENTER}{ENTER}")
        lanes = {int(number): cells for number, cells in re.findall(r"^rank (\d) (.*)", viewer.text, re.MULTILINE)}
        assert re.findall(r"[FB]\d", lanes[rank]) == order.split()
        assert list(lanes) == [0, 1]
