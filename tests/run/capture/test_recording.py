"""memcap.record(), in a script that memcap did not start."""

import json

import pytest
import yaml

from support import PYTHON, SCRIPTS, only, report, run

WEIGHT_BYTES = 1024 * 1024 * 4


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records_itself")
    done = run(PYTHON, SCRIPTS / "endings/records_itself.py", cwd=folder, env={"PATH": "/usr/bin:/bin"})
    done.folder, done.seen = folder, json.loads(done.stdout)
    return done


def process_in(script, name):
    return only(report("summary", script.folder / name)["processes"])


def test_a_block_is_recorded_with_what_was_there_before(script):
    summary = report("summary", script.folder / "block.zst")
    assert only(summary["processes"])["iterations"] == 3
    assert only(summary["categories"], category="parameter")["at_peak"] == WEIGHT_BYTES
    assert script.seen["is_complete"]
    assert "memreport block.zst" in script.stderr


def test_memcap_is_neither_a_child_nor_a_worker(script):
    assert script.seen["has_no_children"]
    assert {row["num_child_procs"] for row in report("host", script.folder / "block.zst")["host"]} <= {0}


def test_without_with_it_lasts_until_exit(script):
    assert process_in(script, "until_exit.zst")["iterations"] == 5


def test_the_trace_outlives_a_killed_process(script):
    assert process_in(script, "killed.zst")["iterations"] == 2


def test_a_recording_within_another_joins_it_and_says_so(script):
    assert script.seen["inner_path"] == "block.zst"
    assert "inner.zst is not written" in script.stderr
    assert not (script.folder / "inner.zst").exists()


def test_bad_arguments_raise_and_a_disabled_recording_writes_nothing(script):
    kind, message = script.seen["bad_key"]
    assert kind == "ValueError"
    assert "did you mean 'warmup_iters'" in message
    assert script.seen["bad_path"][0] == "OSError"
    assert script.seen["disabled_path"] is None
    assert not (script.folder / "never.zst").exists()


def test_a_configuration_gives_statistics(script):
    statistics = yaml.safe_load((script.folder / "rank_0_memory_stats.yaml").read_text())
    assert set(statistics) == {f"0.training_step.{call}.{edge}" for call in (2, 3) for edge in ("start", "end")}


def test_under_memcap_the_outer_recording_goes_on_and_the_configuration_holds_in_the_block(tmp_path):
    code = """if True:
        import memcap
        step = memcap.memprofilable(lambda: torch.ones(1000))
        config = {"collect_funcs": {"default": "<lambda>"}, "schedule": {"warmup_iters": 0, "max_iter": 0}}
        with memcap.record("inner.zst", config):
            import torch
            step()
        step()
        torch.ones(5000)"""
    assert "already recording" in run("memcap", PYTHON, "-c", code, cwd=tmp_path).stderr
    assert only(report("summary", tmp_path / "trace.zst")["devices"])["peak_allocated"] == 20000
    assert only(report("stats", tmp_path / "trace.zst", "--no-files")["calls"])["call"] == 1
