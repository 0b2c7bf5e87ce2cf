"""Every output format, read back by its own parser, from a snapshot whose names try to be markup."""

import csv
import io
import json
import pickle
import unicodedata

import docutils.core
import docutils.nodes
import pytest
import yaml
from markdown_it import MarkdownIt

from support import MIB, report, run

PRINTABLE = [
    "=cmd|' /C calc'!A0",
    "@SUM(1,2)",
    "-2+3",
    "<script>alert(1)</script>",
    "[link](https://example.com) www.example.com me@example.com",
    "**bold** _it_ `code` ~~gone~~ &amp; $x$ \\",
    "a|b |substitution| target_ [1]_",
    ".. include:: secrets",
    ":role:`x`::",
    "1. item",
    "- item",
    "# heading",
    "----",
    "yes",
    "null",
    "1e3",
    '{"a": [1, "b"]}: #c',
    "模型 café 😀",
]
UNPRINTABLE = ["red\x1b[31m\x07", "two\nlines\r\t", "c1\x9b\x85\x7f", "turn\u202eback\u2028", "half\udc80"]
PLACES = {f"{name}:{line} in {name}" for line, name in enumerate(PRINTABLE, 1)}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    events = [
        {
            "action": "alloc",
            "addr": (index + 1) << 30,
            "size": (100 - index) * MIB,
            "stream": 0,
            "frames": [{"filename": name, "line": index + 1, "name": name}],
        }
        for index, name in enumerate(PRINTABLE + UNPRINTABLE)
    ]
    path = tmp_path_factory.mktemp("formats") / "names.pickle"
    path.write_bytes(pickle.dumps({"segments": [], "device_traces": [events]}))
    return path


def live(snapshot, format):
    return run("memreport", "live", snapshot, "--by", "line", "--top", "100", "--format", format).stdout


@pytest.mark.parametrize("format", ["table", "csv", "json", "yaml", "markdown", "rst"])
def test_no_control_character_is_printed(snapshot, format):
    text = live(snapshot, format)
    assert "turn" in text
    assert {each for each in text if unicodedata.category(each) in ("Cc", "Cf", "Zl")} == {"\n"}


def test_json_keeps_names_and_whole_bytes(snapshot):
    rows = report("live", snapshot, "--by", "line", "--units", "GiB")["live"]
    assert [row["function"] for row in rows][:-1] == (PRINTABLE + UNPRINTABLE)[:-1]
    assert [row["bytes"] for row in rows] == [(100 - index) * MIB for index in range(len(rows))]
    assert {(row["rank"], row["host"], row["attempt"], row["device"]) for row in rows} == {(0, None, 0, "cuda:0")}


def test_yaml_holds_the_same_values_as_json(snapshot):
    assert yaml.safe_load(live(snapshot, "yaml")) == json.loads(live(snapshot, "json"))


def test_csv_holds_no_formula(snapshot):
    rows = list(csv.DictReader(io.StringIO(live(snapshot, "csv"))))
    assert len(rows) == len(PRINTABLE + UNPRINTABLE)
    assert (rows[0]["bytes"], rows[0]["host"]) == (str(100 * MIB), "")
    for row, name in zip(rows, PRINTABLE, strict=False):
        assert row["function"] == ("'" if name[0] in "=+-@" else "") + name


def test_markdown_shows_names_as_plain_text(snapshot):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(live(snapshot, "markdown"))
    cells = [tokens[index + 1].children for index, token in enumerate(tokens) if token.type == "td_open"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert {"".join(child.content for child in cell) for cell in cells} >= PLACES


def test_rst_shows_names_as_plain_text(snapshot):
    tree = docutils.core.publish_doctree(live(snapshot, "rst"), settings_overrides={"halt_level": 2})
    cells = list(tree.findall(docutils.nodes.entry))
    assert {node.tagname for cell in cells for node in cell.findall()} == {"entry", "paragraph", "#text"}
    assert {cell.astext() for cell in cells} >= PLACES
