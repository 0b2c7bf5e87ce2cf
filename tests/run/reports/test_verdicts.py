"""What gets the blame: for a failure, for a prediction that does not fit, and for a peak that is a one-off."""

import pytest

from support import MIB, only, report, run


@pytest.fixture(scope="module")
def scenes(record):
    return record.play("explain/verdicts.py", "cuda", no_gpu=True)


def on_device(rows):
    return only(rows, device="cuda:0")


@pytest.mark.parametrize(
    "name",
    [
        "live_with_fragments",
        "live_by_a_little",
        "live_with_usual_gaps",
        "live_on_a_small_card",
        "live_even_with_a_library_gone",
        "fragmentation_with_a_large_context",
        "outside_by_a_library",
    ],
)
def test_only_what_could_be_given_back_and_would_be_enough_is_blamed(scenes, name):
    assert only(scenes[name].report("oom")["ooms"])["verdict"] == name.split("_")[0]


def test_a_cap_is_blamed_only_while_it_is_in_force(scenes):
    capped, free = scenes["cap_then_none"].report("oom")["ooms"]
    assert (capped["verdict"], capped["limit"]) == ("limit", pytest.approx(550 * MIB, abs=1))
    assert (free["verdict"], free["limit"]) == ("live", None)


def test_a_cap_is_not_blamed_where_the_device_is_too_small_as_well(scenes):
    assert only(scenes["cap_that_changes_nothing"].report("oom")["ooms"])["verdict"] == "live"


def test_a_snapshot_shows_a_cap_by_the_room_that_the_device_had(scenes):
    assert only(report("oom", scenes.folder / "cap.pickle")["ooms"])["verdict"] == "limit"
    assert "inferred" in run("memreport", "oom", scenes.folder / "cap.pickle").stdout


def test_a_snapshot_shows_a_neighbour_by_the_room_that_was_lost(scenes):
    assert only(report("oom", scenes.folder / "neighbour.pickle")["ooms"])["verdict"] == "outside"


@pytest.mark.parametrize("name", ["dies_in_forward", "dies_with_frozen_layers"])
def test_a_death_in_the_first_step_gets_a_lower_bound_for_the_run(scenes, name):
    failure, needed = only(scenes[name].report("oom")["ooms"]), max(scenes[f"{name}_mended"].truth["peaks"])
    assert failure["allocated"] + failure["requested"] < failure["run_needs"] <= needed
    assert "The run needs at least" in scenes[name].text("oom")


def test_the_bound_counts_the_layers_not_yet_run(scenes):
    needed = max(scenes["dies_in_forward_mended"].truth["peaks"])
    assert only(scenes["dies_in_forward"].report("oom")["ooms"])["run_needs"] > 0.965 * needed
    assert "This one request lacked" not in scenes["dies_in_forward"].text("oom")


def test_a_smaller_batch_is_advised_only_where_one_could_fit(scenes):
    assert "No batch size would fit" in scenes["dies_of_its_state"].text("oom")
    assert "No batch size would fit" not in scenes["dies_with_frozen_layers"].text("oom")


def test_a_neighbour_is_not_blamed_where_the_run_needs_far_more(scenes):
    failure = only(scenes["dies_beside_a_small_neighbour"].report("oom")["ooms"])
    assert failure["shortfall"] < failure["other_processes"]
    assert failure["verdict"] == "live"


def test_nothing_is_promised_for_an_iteration_larger_than_the_complete_ones(scenes):
    for change, fits in ([], False), (["--budget", "1100MiB"], None), (["--checkpoint", "uniform"], None):
        assert on_device(scenes["dies_on_a_long_batch"].report("whatif", *change)["whatif"])["fits"] is fits
    refused = run("memreport", "plan", scenes["dies_on_a_long_batch"].trace, check=False)
    assert (refused.returncode, "iteration 4 needed at least" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "cause"), [("neighbour", "other processes hold 20000"), ("capped", "caps the process")]
)
def test_a_prediction_names_what_takes_the_room(scenes, name, cause):
    said, planned = (scenes[name].text(kind, "--batch", "262144") for kind in ("whatif", "plan"))
    assert cause in said.splitlines()[0]
    assert "gaps" not in said
    assert cause in planned.splitlines()[0]
    assert "would fit as it is" in planned
    assert "only because" not in scenes[name].text("whatif", "--batch", "16000000")


def test_a_private_pool_is_neither_fragmentation_nor_free(scenes):
    assert only(scenes["graph_pool"].report("oom")["ooms"])["verdict"] == "pool"
    assert "expandable" not in scenes["graph_pool"].text("oom")
    budget = f"{scenes['graph_pool_mended'].truth['peak_reserved'] - 2 * MIB}B"
    assert on_device(scenes["graph_pool_mended"].report("whatif", "--budget", budget)["whatif"])["fits"] is not True


def test_a_lone_step_does_not_prove_that_the_second_fits(scenes):
    first, second = scenes["dies_in_forward_mended"].truth["peaks"]
    for budget, fits in ((first + second) // 2, None), (second * 2, True):
        assert on_device(scenes["one_step"].report("whatif", "--budget", f"{budget}B")["whatif"])["fits"] is fits


def test_a_run_that_died_of_something_unrecorded_gets_no_all_clear(record):
    died = record("explain/library_fails.py", no_gpu=True, check=False)
    said = run("memreport", "oom", died.trace).stdout
    assert "cannot tell whether memory was the reason" in said
    assert "No allocation failed" not in said
    assert "300.0 MiB of it as cache" in said


def test_a_late_variable_is_not_believed(scenes):
    late, mended = (scenes[name].truth["peak_reserved"] for name in ("late_variable", "late_variable_mended"))
    finding = only(scenes["late_variable"].report("advice")["advice"], kind="fragmentation")
    assert finding["saving"] == late - mended
    assert "set too late" in scenes["late_variable"].text("brief")
    assert scenes["late_variable_mended"].report("advice")["advice"] == []
    assert "not in force" not in scenes["late_variable_mended"].text("brief")


def test_a_failure_is_judged_under_the_settings_of_its_moment(scenes):
    failure = only(scenes["settings_at_the_failure"].report("oom")["ooms"])
    assert failure["shortfall"] == failure["reserved"] + 100 * MIB - 1050 * MIB


@pytest.mark.parametrize("variable", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"])
def test_a_setter_keeps_some_of_a_variables_settings_and_resets_others(record, variable):
    asked = "expandable_segments:True,per_process_memory_fraction:0.25,max_split_size_mb:512"
    environment = {"PYTORCH_ALLOC_CONF": "garbage_collection_threshold:0.5", variable: asked}
    done = record("explain/settings.py", no_gpu=True, env={"NO_GPU_MIB": 8000, "NO_GPU_DEVICES": 2, **environment})
    assert done.truth["contexts"] == [False, False]
    assert (done.truth["settings"]["expandable_segments"], done.truth["settings"]["max_split_size"]) == (True, -1)
    assert on_device(done.report("whatif")["whatif"])["predicted_reserved"] == done.truth["reserved"]
    failure = only(done.report("oom")["ooms"])
    assert (failure["verdict"], failure["limit"]) == ("limit", 2000 * MIB)
    assert f"{variable} asks for max_split_size_mb:512, which is not in force" in " ".join(done.stderr.split())


SEARCHES = ["search", "search_of_all", "search_of_some", "search_refused", "search_cached", "search_in_backward"]


@pytest.mark.parametrize(
    ("name", "twin"), [*((name, "no_search") for name in SEARCHES), ("search_of_shapes", "no_search_of_shapes")]
)
def test_an_algorithm_search_is_in_the_peak_and_in_nothing_else(scenes, name, twin):
    device, plain = on_device(scenes[name].report("summary")["devices"]), scenes[twin].truth["peaks"]
    assert device["peak_allocated"] == max(scenes[name].truth["peaks"]) > 4 * max(plain)
    assert device["first_iteration_peak"] == scenes[name].truth["peaks"][0]
    assert device["steady_peak"] == max(plain[1:])
    assert scenes[name].report("advice")["advice"] == []
    for change in [], ["--batch", "65536"], ["--checkpoint", "uniform"]:
        ours, theirs = (on_device(scenes[each].report("whatif", *change)["whatif"]) for each in (name, twin))
        assert ours["predicted_peak"] == theirs["predicted_peak"]
    assert only(scenes[name].report("plan", "--budget", "2GiB")["plan"])["change"] == "no change"


def test_a_search_is_found_far_into_a_run(scenes):
    assert only(scenes["search_late"].report("summary")["processes"])["events"] > 1 << 16
    steady = on_device(scenes["search_late"].report("summary")["devices"])["steady_peak"]
    assert steady == scenes["search_late"].truth["peaks"][-1]


def test_a_refusal_under_the_asynchronous_backend_is_one_failure(record):
    environment = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync", "NO_GPU_MIB": 200}
    died = record("explain/library_fails.py", no_gpu=True, env=environment, check=False)
    assert only(died.report("oom")["ooms"])["requested"] == 300 * MIB


def test_a_searchs_refusals_are_no_trouble(scenes):
    assert only(scenes["search_refused"].report("summary")["processes"])["out_of_memory_events"] >= 4
    assert scenes["search_refused"].report("oom")["ooms"] == []
    for kind in "brief", "summary", "oom":
        assert "ran out of memory" not in scenes["search_refused"].text(kind)


def test_a_search_is_seen_in_a_snapshot(scenes):
    assert report("advice", scenes.folder / "search.pickle")["advice"] == []
    assert "one-off block" in run("memreport", scenes.folder / "search.pickle").stdout


@pytest.mark.parametrize("name", ["real_scratch", "real_scratch_emptied"])
def test_a_huge_block_in_every_step_is_no_search(scenes, name):
    assert only(scenes[name].report("advice")["advice"], kind="huge_blocks")
    assert on_device(scenes[name].report("whatif")["whatif"])["predicted_peak"] == max(scenes[name].truth["peaks"])


@pytest.mark.parametrize("kind", ["summary", "brief"])
def test_the_steady_peak_stands_beside_the_first_where_they_differ(scenes, kind):
    first, *later = (peak / MIB for peak in scenes["search"].truth["peaks"])
    sentence = f"The first iteration peaked at {first:.1f} MiB, and later ones at {max(later):.1f} MiB."
    assert sentence in scenes["search"].text(kind, "--units", "MiB")
    assert "later ones" not in scenes["no_search"].text(kind)
