"""Exports, read back by the tools that they are for."""

import collections
import gzip
import html.parser
import importlib.util
import json
import pickle
import random
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from dump_support import categories, device, recorded, refusal, saved
from handmade_dumps import (
    CALL,
    MIB,
    entry,
    frames,
    main_at,
    memory,
    snapshot,
    span,
    training_profile,
    training_snapshot,
)
from support import only, report, run

KINDS = ["snapshot", "perfetto", "trace", "html", "svg"]
HOSTILE = "</title></svg><script>document.title='ran'</script><img src=x>&\"'\x1b[2J\uffff]]>"


def exported(source, kind, folder, *options):
    path = folder / f"exported.{kind}"
    run("memreport", "export", source, "--to", kind, "-o", path, *options)
    return path


@pytest.fixture(scope="module")
def viewer():
    """torch.cuda._memory_viz, which needs nothing else of PyTorch."""
    folder = Path(importlib.util.find_spec("torch").origin).parent
    spec = importlib.util.spec_from_file_location("memory_viz", folder / "cuda" / "_memory_viz.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def hostile_profile():
    events = [span(0, 9, f"{HOSTILE}.py(1): {HOSTILE}"), span(1, 7, f"nn.Module: {HOSTILE}_0"), memory(3, 0, 4, 4)]
    return {
        "deviceProperties": [{"id": 0, "name": HOSTILE}],
        "traceEvents": [*events, span(2, 3, HOSTILE, "user_annotation")],
    }


def test_pytorchs_own_tools_read_the_snapshot(record, viewer, tmp_path):
    trace = recorded(record).trace
    dump = pickle.loads(exported(trace, "snapshot", tmp_path).read_bytes())
    assert f"total_allocated: {viewer.Bytes(device(trace)['end_allocated'])}" in viewer.segsum(dump)
    assert "raise OutOfMemoryError" in viewer.trace(dump)
    assert "fit_recommender" in viewer.memory(dump, format_flamegraph=str)
    assert "<html>" in viewer.trace_plot(dump)


@pytest.mark.parametrize("options", [(), ("--iteration", "12-14"), ("--iteration", "20")])
def test_the_snapshot_imports_back_to_the_same_peak(record, tmp_path, options):
    trace = recorded(record).trace
    path = exported(trace, "snapshot", tmp_path, *options)
    before, after = device(trace, *options), device(path)
    for name in ("peak_allocated", "peak_reserved", "end_allocated", "exact"):
        assert after[name] == before[name]
    if not options:
        assert categories(path) == categories(trace)


def test_memory_with_no_segments_makes_a_sound_snapshot(viewer, tmp_path):
    path = exported(saved(tmp_path, training_profile()), "snapshot", tmp_path)
    assert "total_allocated: 32.0MiB" in viewer.segsum(pickle.loads(path.read_bytes()))
    assert device(path)["peak_allocated"] == 58 * MIB


def test_real_dumps_keep_their_peaks_as_snapshots_and_as_far_smaller_traces(dumps, viewer, tmp_path):
    for source in [*dumps.glob("*.pickle"), *dumps.glob("*.json.gz")]:
        path = exported(source, "snapshot", tmp_path)
        viewer.segsum(pickle.loads(path.read_bytes()))
        assert device(path)["peak_allocated"] == device(source)["peak_allocated"], source
        path = exported(source, "trace", tmp_path)
        assert report("summary", path)["devices"] == report("summary", source)["devices"], source
        assert path.stat().st_size < max(source.stat().st_size / 5, 8192), source


@pytest.mark.parametrize("options", [(), ("--iteration", "13")])
def test_the_perfetto_file_follows_the_trace_event_format(record, tmp_path, options):
    trace = recorded(record).trace
    events = json.loads(exported(trace, "perfetto", tmp_path, *options).read_text())["traceEvents"]
    open_slices, slices, highest, clock = collections.defaultdict(list), collections.Counter(), collections.Counter(), 0
    for event in events:
        assert event["ph"] in "MBECbei" and isinstance(event["pid"], int) and event["ts"] >= clock
        clock = event["ts"]
        track = (event["pid"], event["tid"], event.get("id2", {}).get("local"))
        if event["ph"] in "Bb":
            open_slices[track].append(event)
            slices[event["name"], event.get("cat")] += 1
        elif event["ph"] in "Ee":
            open_slices[track].pop()
        elif event["ph"] == "C":
            highest[event["name"]] = max(highest[event["name"]], event["args"]["bytes"])
    assert not any(open_slices.values())
    assert highest["cuda:0 allocated"] == device(trace, *options)["peak_allocated"]
    for row in report("summary", trace, "--device", "cuda:0", *options)["categories"]:
        assert highest[f"cuda:0 {row['category']}"] == row["peak"]
    passes = 1 if options else 40
    assert slices["Recommender.towers.0", "forward"] == slices["Recommender.towers.0", "backward"] == passes
    assert slices["iteration 13", None] == 1 and slices["backward", None] >= passes


def test_a_range_of_iterations_starts_from_the_true_state(record, tmp_path):
    trace = recorded(record).trace
    path = exported(trace, "trace", tmp_path, "--iteration", "13-14")
    rows = [
        row for row in report("iterations", trace, "--device", "cuda:0")["iterations"] if row["iteration"] in (13, 14)
    ]
    kept = report("iterations", path, "--device", "cuda:0")["iterations"]
    for name in ("iteration", "start_allocated", "peak_allocated", "end_allocated"):
        assert [row[name] for row in kept] == [row[name] for row in rows]
    assert categories(path) == categories(trace)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = collections.Counter(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def in_chromium(path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    quiet = ["--no-sandbox", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    return Page(
        run(browser, "--headless", *quiet, f"--user-data-dir={path}.profile", "--dump-dom", path.as_uri()).stdout
    )


def test_the_page_works_in_chromium_and_needs_nothing_else(record, tmp_path):
    trace = recorded(record).trace
    page = in_chromium(exported(trace, "html", tmp_path))
    assert f"{device(trace)['peak_allocated'] / MIB:.1f} MiB" in page.text
    assert "towers" in page.text and "write_dumps.py" in page.text and "out of memory" in page.text
    assert page.tags["svg"] == 2 and page.tags["details"] > 4
    assert not page.attributes & {"src", "href"} and not page.tags["script"]


def test_names_stay_text_in_every_export(tmp_path):
    source = saved(tmp_path, hostile_profile())
    text = exported(source, "html", tmp_path).read_text()
    page = Page(text)
    assert "<script>" in page.text and not page.tags["script"] and not page.tags["img"] and "\x1b" not in text
    picture = ET.parse(exported(source, "svg", tmp_path))
    assert not [element for element in picture.iter() if element.tag.endswith(("script", "img"))]
    assert HOSTILE in [
        event.get("name") for event in json.loads(exported(source, "perfetto", tmp_path).read_text())["traceEvents"]
    ]
    assert (
        "<script>"
        in only(pickle.loads(exported(source, "snapshot", tmp_path).read_bytes())["device_traces"][0], action="alloc")[
            "frames"
        ][0]["name"]
    )
    summary = run("memreport", "share", source, "-o", tmp_path / "bug.zst").stdout
    assert "\x1b" not in summary and "<img" not in summary.replace("\\<", "")


def test_the_page_stays_under_two_megabytes(tmp_path):
    def history():
        for line in range(4000):
            stack = frames(main_at(1), CALL, ("net.py", "forward", line), CALL, ("<" * 200 + ".py", "forward", 1))
            yield entry("alloc", line * 9, line % 7 + 1, frames=stack, time_us=2 * line + 1)
            yield entry("free_completed", line * 9, line % 7 + 1, time_us=2 * line + 2)

    source = saved(tmp_path, snapshot([]) | {"device_traces": [list(history())] * 12})
    page = exported(source, "html", tmp_path)
    assert 500_000 < page.stat().st_size < 2_000_000
    assert "left out" in page.read_text() and "Not drawn" in page.read_text()


def test_the_picture_names_the_peak_and_what_made_it(tmp_path):
    picture = ET.parse(exported(saved(tmp_path, training_snapshot()), "svg", tmp_path))
    texts = [element.text for element in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert "peak 57.0 MiB" in texts
    assert texts[texts.index("activation") + 1] == "24.0"


def test_the_name_chooses_the_kind_and_compression(tmp_path):
    source = saved(tmp_path, training_snapshot())
    run("memreport", "export", source, "-o", tmp_path / "run.json.gz")
    assert json.loads(gzip.decompress((tmp_path / "run.json.gz").read_bytes())) == json.loads(
        run("memreport", "export", source, "--to", "perfetto").stdout
    )
    assert "--to" in refusal("export", source, "-o", tmp_path / "run.txt")


@pytest.mark.parametrize("command", [*(("export", "--to", kind) for kind in KINDS), ("share",), ("repair",)], ids=str)
def test_no_input_is_overwritten_and_no_partial_file_is_left(tmp_path, command):
    source = saved(tmp_path, training_snapshot())
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source)
    assert "never written over" in refusal(*command, source, "-o", tmp_path / "link")
    assert "No space left" in refusal(*command, source, "-o", "/dev/full")
    (tmp_path / "old").write_text("kept")
    failing = run(
        "sh",
        "-c",
        'trap "" XFSZ; ulimit -f 1; exec memreport "$@"',
        "sh",
        *command,
        source,
        "-o",
        tmp_path / "old",
        check=False,
    )
    assert failing.returncode == 2
    assert source.read_bytes() == before and (tmp_path / "old").read_text() == "kept"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump", "link", "old"]


def test_another_accelerators_snapshot_keeps_its_device(tmp_path):
    source = saved(tmp_path, training_snapshot() | {"device_type": "xpu"})
    run("memreport", "export", source, "-o", tmp_path / "again.pickle")
    assert device(tmp_path / "again.pickle", name="xpu:0")["peak_allocated"] == 57 << 20


def test_the_picture_leaves_blank_what_was_cut_from_a_trace(tmp_path):
    def floors(trace):
        """How often the parameters' area stands on the floor."""
        picture = ET.parse(exported(trace, "svg", tmp_path, "--device", "cuda:0"))
        area = next(path.get("d") for path in picture.iter() if path.get("class") == "c0")
        return area.count("V294.0")

    whole, dump, chance = tmp_path / "whole.zst", training_snapshot(iterations=1000), random.Random(0)
    for index, item in enumerate(dump["device_traces"][0]):
        item["time_us"] += 100 * index + chance.randrange(100)  # or it would compress to nothing
    run("memreport", "share", saved(tmp_path, dump), "-o", whole)
    run("memreport", "share", whole, "-o", tmp_path / "cut.zst", "--max-size", whole.stat().st_size // 2)
    assert floors(whole) == 0 < floors(tmp_path / "cut.zst")
