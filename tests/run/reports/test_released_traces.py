"""A trace that a release wrote opens, whole, in every later one."""

import json

import pytest

from support import TRACES, only, report


def counters(name):
    return json.loads((TRACES / f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["format-1", "format-1-saves"])
def test_format_1_opens_whole(name):
    trace, truth = TRACES / f"{name}.zst", counters(name)
    tables = report("summary", trace)
    device = only(tables["devices"], device="cuda:0")
    assert {figure: device[figure] for figure in truth} == truth
    assert (device["exact"], device["peak_iteration"]) == (True, 2)
    process = only(tables["processes"])
    assert (process["ended"], process["iterations"], process["lost_events"]) == ("exit 0", 3, 0)
    assert tables["top_lines"][0]["file"].endswith("train.py")
    modules = report("modules", trace, "--depth", 4, "--device", "cuda:0")["modules"]
    assert only(modules, module="LlamaForCausalLM.model.layers.3")["calls"] == 3
    assert report("host", trace)["host"]


def test_the_saves_of_format_1_turn_the_checkpointed_run_into_the_plain_one():
    row = only(report("whatif", TRACES / "format-1-saves.zst", "--checkpoint", "none")["whatif"], device="cuda:0")
    plain = counters("format-1")
    assert (row["predicted_peak"], row["predicted_reserved"]) == (plain["peak_allocated"], plain["peak_reserved"])


def test_format_1_keeps_held_blocks_and_wrappers():
    trace, truth = TRACES / "format-1-held.zst", counters("format-1-held")
    device = only(report("summary", trace)["devices"], device="cuda:0")
    held = sum(pool["held"] for pool in report("segments", trace, "--at", "end")["pools"])
    assert {"peak_allocated": device["peak_allocated"], "peak_reserved": device["peak_reserved"], "held": held} == truth
    assert device["exact"]
    assert only(report("modules", trace, "--device", "cuda:0")["modules"], module="Sequential.1")["calls"] == 3
