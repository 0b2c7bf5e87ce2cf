"""A trace that a release wrote opens, whole, in every later one."""

import json

from support import TRACES, only, report


def test_format_1_opens_whole():
    truth = json.loads((TRACES / "format-1.json").read_text())
    tables = report("summary", TRACES / "format-1.zst")
    device = only(tables["devices"], device="cuda:0")
    assert {name: device[name] for name in truth} == truth
    assert (device["exact"], device["peak_iteration"]) == (True, 2)
    process = only(tables["processes"])
    assert (process["ended"], process["iterations"], process["lost_events"]) == ("exit 0", 3, 0)
    assert tables["top_lines"][0]["file"].endswith("train.py")
    modules = report("modules", TRACES / "format-1.zst", "--depth", 4, "--device", "cuda:0")["modules"]
    assert only(modules, module="LlamaForCausalLM.model.layers.3")["calls"] == 3
    assert report("host", TRACES / "format-1.zst")["host"]
