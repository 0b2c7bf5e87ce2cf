"""Answers that must not depend on what a class is called, nor on which report is asked."""

import json
import pickle

import pytest

from support import only, report, run

NAMES = ["plain", "misleading"]
LAYERS = [f"body.{level}.blocks.{block}" for level in (0, 1) for block in (0, 1)] + ["body.2", "body.3"]
SETTINGS = [
    "expandable_segments:True",
    "expandable_segments:True,large_segment_size_mb:128",
    "expandable_segments:True,large_segment_size_mb:14",
    "large_segment_size_mb:128",
]


@pytest.fixture(scope="module")
def renamed(record):
    return record.play("whatif/renamed.py").folder


def chosen_layers(trace, *flags):
    names = report("whatif", trace, "--checkpoint", "uniform", *flags)["whatif"][0]["layers"]
    return [name.partition(".")[2] for name in names.split(",")]


@pytest.mark.parametrize("names", NAMES)
def test_a_table_of_position_biases_is_known_by_what_it_does(renamed, names):
    predicted = report("whatif", renamed / f"{names}-8.zst", "--batch", 24)["whatif"][0]["predicted_peak"]
    assert predicted == report("summary", renamed / f"{names}-24.zst")["devices"][0]["peak_allocated"]


@pytest.mark.parametrize("names", NAMES)
def test_layers_are_told_from_groups_and_from_their_parts_by_structure(renamed, names):
    assert chosen_layers(renamed / f"{names}-8.zst") == LAYERS


def test_a_root_keeps_its_name_in_a_run_without_fsdp(renamed):
    assert only(report("modules", renamed / "misleading-8.zst")["modules"], module="FSDPReady")["at_peak"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.units", [f"{layer}.units" for layer in LAYERS[:4]]),
        ("body.*", [f"body.{index}" for index in range(4)]),
        ("Net.body.2, offsets", ["body.2", "offsets"]),
    ],
)
def test_a_pattern_names_the_same_modules_in_whatif_and_in_check(renamed, tmp_path, pattern, expected):
    trace, budget = renamed / "plain-8.zst", tmp_path / "budget.yaml"
    budget.write_text(f"modules:\n  '{pattern}': 1GiB\n")
    checked = [row["subject"].partition(".")[2] for row in report("check", trace, "--budget", budget)["checks"]]
    assert sorted(checked) == chosen_layers(trace, "--layers", pattern) == expected


@pytest.fixture(scope="module")
def folder(record):
    return record.play("whatif/pages.py", *SETTINGS, no_gpu=True, env={"PYTORCH_NVML_BASED_CUDA_CHECK": 1}).folder


@pytest.mark.parametrize("index", range(len(SETTINGS)), ids=SETTINGS)
def test_an_exported_segment_is_in_pytorchs_own_pool(folder, tmp_path, index):
    run("memreport", "export", folder / f"{index}.zst", "-o", tmp_path / "snapshot.pickle")
    segments = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())["segments"]
    pools = sorted([segment["total_size"], segment["segment_type"]] for segment in segments)
    assert pools == json.loads((folder / f"{index}.json").read_text())


@pytest.mark.parametrize("index", range(len(SETTINGS)), ids=SETTINGS)
def test_what_is_called_releasable_is_what_empty_cache_returns(folder, index):
    segments = report("segments", folder / f"{index}.zst", "--at", "end")["segments"]
    assert sum(row["releasable"] for row in segments) == int((folder / f"{index}.txt").read_text()) > 0
