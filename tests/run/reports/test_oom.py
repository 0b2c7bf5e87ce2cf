"""`oom` and `segments`, on real OutOfMemoryErrors from PyTorch's allocator on the stand-in runtime."""

import pytest

from support import MIB, only, report, run


@pytest.fixture(scope="module")
def scenes(record):
    return record.play("explain/failures.py", "cuda", no_gpu=True)


@pytest.mark.parametrize(
    ("name", "verdict", "outside"),
    [
        ("live", "live", 40),
        ("small_request", "live", 0),
        ("large_segments", "live", 0),
        ("expandable_full", "live", 0),
        ("usual_context", "live", 400),
        ("fragmentation", "fragmentation", 0),
        ("other_process", "outside", 500),
        ("large_context", "outside", 500),
    ],
)
def test_a_failure_gets_its_verdict_and_pytorchs_figures(scenes, name, verdict, outside):
    failure, truth = scenes[name].report("oom")["ooms"][0], scenes[name].truth
    assert (failure["verdict"], failure["outside_allocator"], failure["fatal"]) == (verdict, outside * MIB, False)
    for figure in "requested", "allocated", "reserved", "largest_free", "shortfall":
        assert failure[figure] == truth[figure], figure


@pytest.mark.parametrize("name", ["live_mended", "fragmentation_mended", "other_process_mended"])
def test_a_run_that_fits_has_no_failure(scenes, name):
    assert scenes[name].report("oom")["ooms"] == []
    assert scenes[name].text("oom").startswith("No allocation failed.")


def test_fragmentation_names_the_blocks_that_pin_the_segments(scenes):
    pin = scenes["fragmentation"].report("oom")["pins"][0]
    assert (pin["line"], pin["blocks"], pin["segments"]) == (scenes["fragmentation"].truth["line"], 8, 8)
    assert (pin["bytes"], pin["pinned"]) == (8 * 12 * MIB, 8 * 88 * MIB)


def test_another_process_is_told_from_the_context(scenes):
    assert scenes["other_process"].report("oom")["ooms"][0]["other_processes"] == 500 * MIB
    assert scenes["large_context"].report("oom")["ooms"][0]["other_processes"] == 0


def test_a_memory_fraction_is_the_limit_where_one_is_set(scenes):
    failure = scenes["memory_fraction"].report("oom")["ooms"][0]
    assert failure["verdict"] == "limit"
    assert failure["shortfall"] == pytest.approx((400 + 200 - 500) * MIB, abs=1)
    assert "set_per_process_memory_fraction" in scenes["memory_fraction"].text("oom")


def test_failures_that_were_retried_name_their_modules(scenes):
    failures = scenes["batch_size_search"].report("oom")["ooms"]
    assert len(failures) == scenes["batch_size_search"].truth["failures"] > 1
    for failure in failures:
        assert (failure["fatal"], failure["phase"]) == (False, "forward")
        assert failure["module"].startswith("Net.layers.")
        assert failure["file"].endswith("models.py")


def test_a_snapshots_failure_is_explained_as_far_as_it_can_be(scenes):
    path = scenes.folder / "fragmentation.pickle"
    failure, truth = report("oom", path)["ooms"][0], scenes["snapshot"].truth
    assert (failure["verdict"], failure["outside_allocator"]) == ("fragmentation", None)
    for figure in "requested", "allocated", "reserved", "largest_free", "shortfall":
        assert failure[figure] == truth[figure], figure
    assert "does not say how much of the device was held outside" in run("memreport", "oom", path).stdout


@pytest.fixture(scope="module")
def leaked(record):
    return record("explain/dies.py", "leak", no_gpu=True, env={"NO_GPU_MIB": 400}, check=False)


def test_memcap_explains_a_fatal_failure_at_once(leaked):
    failure = only(leaked.report("oom")["ooms"])
    assert (leaked.status, failure["fatal"], failure["verdict"]) == (1, True, "live")
    assert failure["iteration"] == int(leaked.stdout.split()[-1]) + 1
    said = " ".join(leaked.stderr.split())
    assert "It ended the run." in said
    assert "kept with their autograd graph" in said


def test_the_iterations_left_are_those_that_the_run_then_completed(leaked):
    leak = leaked.report("leaks", "--iteration", "1-6")["leaks"][0]
    assert 6 + leak["iterations_left"] == int(leaked.stdout.split()[-1])


def test_a_run_that_ran_out_keeps_to_no_budget(leaked):
    done = run("memreport", "check", leaked.trace, "--max-peak", "1GiB", check=False)
    assert done.returncode == 1
    assert "ran out of memory" in done.stdout


def test_a_failure_on_the_host_is_explained(record):
    failure = only(record("explain/dies.py", "host", check=False).report("oom")["ooms"])
    assert (failure["device"], failure["requested"], failure["fatal"]) == ("cpu", 1 << 50, True)
    assert failure["reserved"] is None


def test_a_kill_with_memory_to_spare_is_not_blamed_on_memory(record):
    kill = only(record("explain/dies.py", "kill", check=False).report("oom")["kills"])
    assert (kill["verdict"], kill["confirmed"]) == ("other", False)


def before_emptying(scenes, name):
    """The tables at the last moment with the scene's blocks live and nothing yet released."""
    truth = scenes[name].truth
    events = only(scenes[name].report("summary")["processes"])["events"]
    for position in reversed(range(events)):
        tables = scenes[name].report("segments", "--at", f"#{position}")
        if sum(pool["reserved"] for pool in tables["pools"]) == truth["reserved"]:
            return tables
    raise AssertionError("no moment has PyTorch's reserved total")


@pytest.mark.parametrize("name", ["two_streams", "expandable"])
def test_segments_agree_with_pytorch_and_with_empty_cache(scenes, name):
    tables, truth = before_emptying(scenes, name), scenes[name].truth
    for rows in tables["pools"], tables["segments"]:
        assert sum(row["allocated"] for row in rows) == truth["allocated"]
        assert sum(row["releasable"] for row in rows) == truth["released"] > 0
        assert max(row["largest_free"] for row in rows) == truth["largest_free"]


def test_pools_are_apart_by_size_and_stream(scenes):
    pools = scenes["two_streams"].report("segments")["pools"]
    assert len({(pool["pool"], pool["stream"]) for pool in pools}) == len(pools) == 4


def test_a_block_that_record_stream_holds_is_not_free(scenes):
    pool = only(scenes["record_stream"].report("segments", "--at", "end")["pools"])
    assert (pool["reserved"], pool["held"], pool["largest_free"]) == (80 * MIB, 50 * MIB, 30 * MIB)


def test_private_pools_are_not_releasable(dumps):
    pools = report("segments", dumps / "private-pools.pickle")["pools"]
    assert {pool["releasable"] for pool in pools if pool["pool"].startswith("private")} == {0}
