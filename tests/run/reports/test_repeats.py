"""`leaks` over evaluation passes, requests and trials, the evidence for each cause, and what earns an all-clear."""

import pytest

from support import MIB, only, report, run

LEAKS = [
    "after_training",
    "three_passes",
    "before_training",
    "every_epoch",
    "between_steps",
    "long_evaluation",
    "two_roots",
    "no_module",
    "generation",
    "trials",
    "three_trials",
    "evaluation_cycle",
    "metric_never_reset",
    "kept_in_the_step",
]
HEALTHY = [
    "gathered_each_epoch",
    "gathered_then_dropped",
    "gathered_then_joined",
    "cached_features",
    "preloaded_data",
    "renewed_state",
    "exported_weights",
    "longer_requests",
    "longer_requests_no_module",
    "varied_generations",
    "longer_generations",
    "larger_trials",
    "unrolled",
    "checkpointed",
    "adversaries",
    "evaluation_sum_mended",
    *(f"{name}_mended" for name in LEAKS),
]


@pytest.fixture(scope="module")
def scenes(record):
    return record.play("explain/repeats.py", "cuda", no_gpu=True)


def said(*arguments):
    return " ".join(run("memreport", *arguments, check=False).stdout.split())


def leaks_of(path):
    return report("leaks", path, "--device", "cuda:0")["leaks"]


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_has_the_rate_of_what_repeats(scenes, name):
    leaks, truth = leaks_of(scenes[name].trace), scenes[name].truth
    assert sum(leak["bytes_per_iteration"] for leak in leaks) == truth["rate"]
    assert {leak["per"] for leak in leaks} == {truth["per"]}
    assert {leak["cause"] for leak in leaks} == {"garbage_collector" if name == "evaluation_cycle" else "tensor"}
    assert truth["per"].replace("_", " ") in said("leaks", scenes[name].trace).split(". ")[0]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_raises_no_alarm(scenes, name):
    assert scenes[name].report("leaks")["leaks"] == []
    assert scenes[name].text("leaks").startswith("No leak")


@pytest.mark.parametrize("name", ["after_training", "before_training", "every_epoch", "between_steps", "trials"])
def test_a_leaks_saving_is_that_of_the_rerun(scenes, name):
    saved = scenes[name].truth["peak_allocated"] - scenes[f"{name}_mended"].truth["peak_allocated"]
    assert only(scenes[name].report("summary")["advice"], kind="leak")["saving"] == saved


@pytest.mark.parametrize("name", ["metric_never_reset", "kept_in_the_step"])
def test_a_snapshot_shows_the_same_leak(scenes, name):
    leak = only(leaks_of(scenes.folder / f"{name}.pickle"))
    assert (leak["cause"], leak["bytes_per_iteration"]) == ("tensor", scenes[name].truth["rate"])
    assert leaks_of(scenes.folder / f"{name}_mended.pickle") == []


@pytest.mark.parametrize("suffix", ["zst", "pickle"])
def test_a_buffer_is_not_taken_for_an_input_that_grows(scenes, suffix):
    leak = only(leaks_of(scenes.folder / f"buffer_in_evaluation.{suffix}"))
    assert (leak["cause"], leak["bytes_per_iteration"]) == ("growing_buffer", MIB)


@pytest.mark.parametrize(("count", "words"), [(2, "and this has 2:"), (3, "in 3 iterations"), (5, "in 5 iterations")])
def test_leaks_counts_iterations_as_iterations_does(scenes, count, words):
    assert said("iterations", scenes[f"calls_{count}"].trace).startswith(f"{count} iterations completed")
    assert words in said("leaks", scenes[f"calls_{count}"].trace)


def test_a_sum_of_evaluation_losses_holds_their_graphs_until_its_epoch_ends(scenes):
    leaks = leaks_of(scenes["evaluation_sum"].trace)
    assert {(leak["cause"], leak["per"], leak["iterations_left"]) for leak in leaks} == {
        ("graph", "evaluation_pass", None)
    }


def test_results_that_were_dropped_for_lack_of_memory_are_a_leak(scenes):
    assert "leaks 8.0 MiB a pass" in said("advice", scenes["caught_failure"].trace)


def test_the_hosts_growth_is_measured_over_requests_too(scenes):
    growth = only(scenes["host_requests"].report("leaks")["host_growth"])
    assert growth["bytes_per_iteration"] == pytest.approx(scenes["host_requests"].truth["rate"], rel=0.5)
    assert "MiB a request" in said("leaks", scenes["host_requests"].trace)
    assert scenes["host_requests_mended"].report("leaks")["host_growth"] == []


def test_check_fails_on_a_leak_in_evaluation(scenes):
    assert run("memreport", "check", scenes["after_training"].trace, "--no-leaks", check=False).returncode == 1
    assert run("memreport", "check", scenes["after_training_mended"].trace, "--no-leaks").returncode == 0


@pytest.mark.parametrize("suffix", ["zst", "pickle"])
@pytest.mark.parametrize("steps", [3, 4, 40])
@pytest.mark.parametrize("cause", ["graph", "tensor", "growing_buffer"])
def test_a_cause_does_not_depend_on_the_runs_length_or_its_file(scenes, cause, steps, suffix):
    assert {leak["cause"] for leak in leaks_of(scenes.folder / f"{cause}_{steps}.{suffix}")} == {cause}


@pytest.mark.parametrize("kind", ["leaks", "advice"])
def test_an_all_clear_names_what_was_examined(scenes, kind):
    assert "4 iterations and 40 evaluation passes" in said("leaks", scenes["after_training_mended"].trace)
    assert "15 requests" in said(kind, scenes["steady_requests"].trace)


@pytest.mark.parametrize("kind", ["leaks", "advice"])
def test_a_peak_that_is_older_than_the_recording_gets_no_all_clear(scenes, kind):
    text = said(kind, scenes.folder / "older_peak.pickle")
    assert "before the recording began" in text
    assert "Start recording before the model is built" in text
    assert "No leak" not in text
    assert "None of the kinds" not in text


@pytest.mark.parametrize("name", ["no-history.pickle", "ring-of-one.pickle"])
@pytest.mark.parametrize("kind", ["leaks", "advice"])
def test_a_dump_without_history_gets_no_all_clear(dumps, kind, name):
    assert "Cannot tell" in said(kind, dumps / name)


def test_a_loop_over_the_parameters_is_no_loop_of_requests(dumps):
    assert leaks_of(dumps / "windows.pickle") == []


def test_gradients_from_before_the_history_can_be_stale(dumps):
    assert only(report("advice", dumps / "training.pickle")["advice"], kind="stale_gradients")["saving"] > 0


def test_a_call_that_failed_is_no_completed_iteration(scenes):
    processes = scenes["caught_failure"].report("summary")["processes"]
    assert only(processes)["iterations"] == scenes["caught_failure"].truth["completed"]
