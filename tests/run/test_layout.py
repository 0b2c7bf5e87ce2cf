"""Holds the source to the map in docs/developing.md."""

import ast
import collections
import graphlib
import re
from pathlib import PurePath

import pytest

from support import ROOT

MAY_INCLUDE = {
    "formats": {"formats"},
    "capture": {"capture", "formats"},
    "analyze": {"analyze", "formats"},
    "tui": {"tui", "analyze", "formats"},
}
ORDERS = {  # each may use only those before it
    "analyze": ["replay", "allocator", "measure", "predict", "document", "report", "findings", "export", "commands"],
    "capture/agent": ["core", "torch", "allocators", "autograd", "python"],
}
SOURCES = {path.relative_to(ROOT): path.read_text() for top in MAY_INCLUDE for path in (ROOT / top).rglob("*.[ch]")}
INCLUDES = [
    (source, PurePath(name)) for source, text in SOURCES.items() for name in re.findall(r'^#include "(.*)"', text, re.M)
]


def circle(edges):
    graph = collections.defaultdict(set)
    for user, used in edges:
        graph[user] |= {used} - {user}
    assert graph
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_folder_includes_only_those_below_it():
    assert {source.parts[0] for source, _ in INCLUDES} == set(MAY_INCLUDE)
    assert [pair for pair in INCLUDES if pair[1].parts[0] not in MAY_INCLUDE[pair[0].parts[0]]] == []


@pytest.mark.parametrize("top", ORDERS)
def test_the_folders_keep_their_order(top):
    order = ORDERS[top]
    assert sorted(order) == sorted(path.name for path in (ROOT / top).iterdir() if path.is_dir())

    def place(path):
        name = path.relative_to(top).parts[0]
        return order.index(name) if name in order else len(order)

    inside = [pair for pair in INCLUDES if all(path.is_relative_to(top) for path in pair)]
    assert [(source, header) for source, header in inside if place(header) > place(source)] == []


def test_no_folders_form_a_circle():
    """Where two files' paths part, each stands for the folder or the module that it is in."""

    def parting(source, header):
        depth = next((i for i, (a, b) in enumerate(zip(source.parts, header.parts, strict=False)) if a != b), 0)
        return [PurePath(*path.parts[: depth + 1]).with_suffix("") for path in (source, header)]

    assert circle(parting(source, header) for source, header in INCLUDES if source.parent != header.parent) is None


def test_no_headers_form_a_circle():
    assert circle((str(source), str(header)) for source, header in INCLUDES) is None


def test_no_two_headers_define_one_tag():
    homes = collections.defaultdict(set)
    for source, text in SOURCES.items():
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text) if source.suffix == ".h" else ():
            homes[tag].add(source)
    assert len(homes) > 100
    assert {tag: files for tag, files in homes.items() if len(files) > 1} == {}


def test_no_code_compares_kinds_of_event_by_their_numbers():
    comparison = re.compile(r" [<>]=? EVENT_[A-Z]|\bEVENT_[A-Z_]+ [<>]")
    assert [source for source, text in SOURCES.items() if comparison.search(text)] == []


def python_imports():
    """Pairs of the package's modules, from imports at any depth of a file."""
    files = {
        ".".join(path.relative_to(ROOT / "capture").with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "capture" / "memcap").rglob("*.py*")
        if path.suffix != ".pyc"
    }
    for module, path in files.items():
        package = path.parent.relative_to(ROOT / "capture").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names if alias.name in files)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                origin = ".".join([*base, *filter(None, [node.module])])
                for alias in node.names:
                    used = f"{origin}.{alias.name}" if f"{origin}.{alias.name}" in files else origin
                    if used in files:
                        yield module, used


def test_the_python_package_has_no_circle():
    assert circle(python_imports()) is None


def test_the_python_package_keeps_its_order():
    order = ["_agent", "_core", "_hooks"]

    def place(module):
        name = [*module.split("."), ""][1]
        return order.index(name) if name in order else len(order)

    assert [(user, used) for user, used in python_imports() if place(used) > place(user)] == []
