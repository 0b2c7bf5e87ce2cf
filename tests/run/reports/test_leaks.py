"""`leaks`: each puzzle gets its rate, line and cause, and its healthy twin raises no alarm."""

import pytest

from puzzles import play
from support import only, report, run

HEALTHY = [
    "graph_mended",
    "losses_mended",
    "outputs_mended",
    "tensor_mended",
    "buffer_mended",
    "cycle_mended",
    "adam",
    "accumulation",
    "varying_lengths",
    "rising_lengths",
    "unfreezing",
    "gathered_predictions",
]
AT_ONE_LINE = {"tensor": "tensor", "late_and_rare": "tensor", "buffer": "growing_buffer", "cycle": "garbage_collector"}


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return play(tmp_path_factory, "leaks.py", "cuda")


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    return play(tmp_path_factory, "leaks.py", "cpu", *HEALTHY, *AT_ONE_LINE, "outputs", "detached_outputs", "losses")


@pytest.fixture(params=["stand_in", "cpu"])
def scenes(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_leak(scenes, name):
    assert scenes.report("leaks", name)["leaks"] == []
    assert scenes.text("leaks", name).startswith("No leak")


@pytest.mark.parametrize("name", AT_ONE_LINE)
def test_a_leak_has_its_rate_line_and_cause(scenes, name):
    leak, truth = only(scenes.report("leaks", name)["leaks"]), scenes.truths[name]
    assert (leak["bytes_per_iteration"], leak["line"], leak["cause"]) == (
        truth["rate"],
        truth["line"],
        AT_ONE_LINE[name],
    )
    assert leak["file"].endswith("leaks.py")


@pytest.mark.parametrize(("name", "cause"), [("outputs", "graph"), ("detached_outputs", "tensor")])
def test_the_same_blocks_are_told_apart_by_whether_their_graph_is_kept(scenes, name, cause):
    leak = only(scenes.report("leaks", name)["leaks"])
    assert (leak["bytes_per_iteration"], leak["module"], leak["cause"]) == (
        scenes.truths[name]["rate"],
        "Net.head",
        cause,
    )


def test_a_scalar_that_holds_a_graph_is_a_leak(scenes):
    assert only(scenes.report("leaks", "losses")["leaks"])["cause"] == "graph"


def test_a_kept_graphs_lines_add_up_to_pytorchs_growth(stand_in):
    for tables in stand_in.report("leaks", "graph"), report("leaks", stand_in.folder / "graph.pickle"):
        assert {leak["cause"] for leak in tables["leaks"]} == {"graph"}
        rate = sum(leak["bytes_per_iteration"] for leak in tables["leaks"])
        assert rate == pytest.approx(stand_in.truths["graph"]["rate"], rel=0.01)  # a snapshot's sizes are unrounded


def test_graphs_that_hold_no_tensor_are_still_named(stand_in):
    assert "Autograd graphs are kept" in stand_in.text("leaks", "running_sum")
    assert "Autograd graphs are kept" not in stand_in.text("leaks", "losses_mended")


def test_a_sum_that_each_epoch_resets_leaks_but_never_fills_the_device(stand_in):
    leaks = stand_in.report("leaks", "epoch_sum")["leaks"]
    assert {(leak["cause"], leak["iterations_left"]) for leak in leaks} == {("graph", None)}


def test_adams_state_is_named_as_twice_the_parameters(cpu):
    assert "its state, 2.0 times the parameters" in " ".join(cpu.text("leaks", "adam").split())


def test_host_growth_that_tensors_do_not_explain_is_said(stand_in):
    growth = only(stand_in.report("leaks", "host")["host_growth"])
    assert growth["bytes_per_iteration"] == pytest.approx(stand_in.truths["host"]["rate"], rel=0.5)
    assert stand_in.report("leaks", "host_mended")["host_growth"] == []


def test_a_cycle_is_found_though_the_collector_only_ran_at_exit(record):
    leak = only(record("explain/dies.py", "cycle").report("leaks")["leaks"])
    assert (leak["bytes_per_iteration"], leak["cause"]) == (65536 * 4, "garbage_collector")


def test_too_few_iterations_give_no_all_clear(cpu):
    assert cpu.text("leaks", "tensor", "--iteration", "1-2").startswith("Cannot tell")


def test_check_fails_on_a_leak_and_names_its_line(cpu):
    done = run("memreport", "check", cpu.trace("tensor"), "--no-leaks", check=False)
    assert done.returncode == 1
    assert f"leaks.py:{cpu.truths['tensor']['line']}" in done.stdout
    assert only(cpu.report("check", "tensor_mended", "--no-leaks")["checks"])["passed"]


def test_diff_between_iterations_shows_the_leaking_line(cpu):
    truth = cpu.truths["tensor"]
    for choice in ["--iteration", "3", "--iteration", "8"], ["--iteration", "3-8"]:
        tables = cpu.report("diff", "tensor", *choice)
        assert (
            only(tables["peaks"])["change"] == only(tables["lines"], line=truth["line"])["change"] == 5 * truth["rate"]
        )


def test_diff_warns_when_the_two_count_sizes_differently(stand_in):
    def warnings(other):
        return " ".join(note["text"] for note in stand_in.report("diff", "snapshot", other)["notes"])

    assert "count sizes differently" in warnings(stand_in.folder / "graph.pickle")
    assert "count sizes differently" not in warnings(stand_in.trace("graph"))
