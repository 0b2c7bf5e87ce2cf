"""`leaks`: each puzzle gets its rate, line and cause, and its healthy twin raises no alarm."""

import pytest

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
def stand_in(record):
    return record.play("explain/leaks.py", "cuda", no_gpu=True)


@pytest.fixture(scope="module")
def cpu(record):
    return record.play("explain/leaks.py", "cpu", *HEALTHY, *AT_ONE_LINE, "outputs", "detached_outputs", "losses")


@pytest.fixture(params=["stand_in", "cpu"])
def scenes(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_leak(scenes, name):
    assert scenes[name].report("leaks")["leaks"] == []
    assert scenes[name].text("leaks").startswith("No leak")


@pytest.mark.parametrize("name", AT_ONE_LINE)
def test_a_leak_has_its_rate_line_and_cause(scenes, name):
    leak, truth = only(scenes[name].report("leaks")["leaks"]), scenes[name].truth
    assert (leak["bytes_per_iteration"], leak["line"], leak["cause"]) == (
        truth["rate"],
        truth["line"],
        AT_ONE_LINE[name],
    )
    assert leak["file"].endswith("leaks.py")


@pytest.mark.parametrize(("name", "cause"), [("outputs", "graph"), ("detached_outputs", "tensor")])
def test_the_same_blocks_are_told_apart_by_whether_their_graph_is_kept(scenes, name, cause):
    leak = only(scenes[name].report("leaks")["leaks"])
    assert (leak["bytes_per_iteration"], leak["module"], leak["cause"]) == (
        scenes[name].truth["rate"],
        "Net.head",
        cause,
    )


def test_a_scalar_that_holds_a_graph_is_a_leak(scenes):
    assert only(scenes["losses"].report("leaks")["leaks"])["cause"] == "graph"


def test_a_kept_graphs_lines_add_up_to_pytorchs_growth(stand_in):
    for tables in stand_in["graph"].report("leaks"), report("leaks", stand_in.folder / "graph.pickle"):
        assert {leak["cause"] for leak in tables["leaks"]} == {"graph"}
        rate = sum(leak["bytes_per_iteration"] for leak in tables["leaks"])
        assert rate == pytest.approx(stand_in["graph"].truth["rate"], rel=0.01)  # a snapshot's sizes are unrounded


def test_graphs_that_hold_no_tensor_are_still_named(stand_in):
    assert "Autograd graphs are kept" in stand_in["running_sum"].text("leaks")
    assert "Autograd graphs are kept" not in stand_in["losses_mended"].text("leaks")


def test_a_sum_that_each_epoch_resets_leaks_but_never_fills_the_device(stand_in):
    leaks = stand_in["epoch_sum"].report("leaks")["leaks"]
    assert {(leak["cause"], leak["iterations_left"]) for leak in leaks} == {("graph", None)}


def test_adams_state_is_named_as_twice_the_parameters(cpu):
    assert "its state, 2.0 times the parameters" in " ".join(cpu["adam"].text("leaks").split())


def test_host_growth_that_tensors_do_not_explain_is_said(stand_in):
    growth = only(stand_in["host"].report("leaks")["host_growth"])
    assert growth["bytes_per_iteration"] == pytest.approx(stand_in["host"].truth["rate"], rel=0.5)
    assert stand_in["host_mended"].report("leaks")["host_growth"] == []


def test_a_cycle_is_found_though_the_collector_only_ran_at_exit(record):
    leak = only(record("explain/dies.py", "cycle").report("leaks")["leaks"])
    assert (leak["bytes_per_iteration"], leak["cause"]) == (65536 * 4, "garbage_collector")


def test_too_few_iterations_give_no_all_clear(cpu):
    assert cpu["tensor"].text("leaks", "--iteration", "1-2").startswith("Cannot tell")


def test_check_fails_on_a_leak_and_names_its_line(cpu):
    done = run("memreport", "check", cpu["tensor"].trace, "--no-leaks", check=False)
    assert done.returncode == 1
    assert f"leaks.py:{cpu['tensor'].truth['line']}" in done.stdout
    assert only(cpu["tensor_mended"].report("check", "--no-leaks")["checks"])["passed"]


def test_diff_between_iterations_shows_the_leaking_line(cpu):
    truth = cpu["tensor"].truth
    for choice in ["--iteration", "3", "--iteration", "8"], ["--iteration", "3-8"]:
        tables = cpu["tensor"].report("diff", *choice)
        assert (
            only(tables["peaks"])["change"] == only(tables["lines"], line=truth["line"])["change"] == 5 * truth["rate"]
        )


def test_diff_warns_when_the_two_count_sizes_differently(stand_in):
    def warnings(other):
        return " ".join(note["text"] for note in stand_in["snapshot"].report("diff", other)["notes"])

    assert "count sizes differently" in warnings(stand_in.folder / "graph.pickle")
    assert "count sizes differently" not in warnings(stand_in["graph"].trace)
