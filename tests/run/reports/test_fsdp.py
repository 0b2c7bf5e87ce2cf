"""DDP and FSDP. fully_shard() runs on two real ranks; the wrapper needs CUDA, so it runs on the stand-in."""

import json

import pytest

from distributed import Case, on_fake_group, on_two_ranks
from support import MIB, PYTHON, SCRIPTS, only, report, run

BLOCKS, STEPS = 4, 3
ADAM_COPIES = 4  # parameters, gradients and two moments
ROUNDING = 128  # what these sizes gain as CUDA's blocks, which are multiples of 512 bytes


def test_ddp_buckets_count_as_gradients_after_they_are_rebuilt(record):
    case = on_two_ranks(record, "Plain")
    assert case.category_peaks("cpu")["gradient"] == 2 * case.truth["parameters"]


def test_ddp_buckets_count_as_gradients_from_the_start(record):
    case = on_two_ranks(record, "Plain")
    states = report("states", case.trace, "--iteration", 1, "--rank", 0)["states"]
    assert only(states, module="Plain", state="pre_forward")["gradient"] == case.truth["parameters"]


def test_gradients_that_are_views_of_a_bucket_count_once_and_keep_their_modules(record):
    case = on_two_ranks(record, "Views")
    assert case.category_peaks("cpu")["gradient"] == case.truth["parameters"]
    assert only(case.last_step("modules")["modules"], module="Views.head")["gradient"] == case.truth["head"]


@pytest.mark.parametrize("name", ["Blocks", "RootOnly", "Gathered", "Mixed", "Checkpointed"])
def test_collectives_equal_those_that_reach_pytorchs_dispatcher(record, name):
    case = on_two_ranks(record, name)
    rows = case.fsdp()["fsdp"]
    assert [row["rank"] for row in rows] == [0, 1]
    for row in rows:
        for column in "num_all_gathers", "num_reduce_scatters", "all_gather_bytes", "reduce_scatter_bytes":
            assert row[column] == case.truth[column]


@pytest.mark.parametrize(
    ("job", "name"), [(on_two_ranks, "Blocks"), *((on_fake_group, name) for name in ("Flat", "Original", "Hybrid"))]
)
def test_a_step_has_2n_plus_1_all_gathers_and_n_plus_1_reduce_scatters(record, job, name):
    case = job(record, name)
    tables = case.fsdp()
    row = only(tables["fsdp"], rank=0)
    assert (row["num_all_gathers"], row["num_reduce_scatters"]) == (STEPS * (2 * BLOCKS + 1), STEPS * (BLOCKS + 1))
    block = only(tables["units"], rank=0, unit=f"{name}.layers.2")
    assert (block["num_all_gathers"], block["gathered"]) == (2 * STEPS, case.truth["block"])


@pytest.mark.parametrize(
    ("job", "name", "shards"),
    [
        *((on_two_ranks, name, 2) for name in ("Blocks", "RootOnly", "Mixed")),
        *((on_fake_group, name, 4) for name in ("Flat", "Original", "Whole", "Mixed", "Offloaded", "OnHost")),
        (on_fake_group, "Hybrid", 2),
        (on_fake_group, "Unsharded", 1),
    ],
)
def test_memory_saved_equals_the_arithmetic(record, job, name, shards):
    case = job(record, name)
    saved = ADAM_COPIES * case.truth["parameters"] * (1 - 1 / shards)
    assert {row["memory_saved_mb"] for row in case.fsdp()["fsdp"]} == {saved / MIB}


TRACKER_CATEGORIES = {
    "Sharded Param": "parameter",
    "Sharded Grad": "gradient",
    "OptState": "optimizer",
    "Unsharded Param": "unsharded_parameter",
    "All Gather": "all_gather",
    "Reduce Scatter": "reduce_scatter",
}


def test_states_agree_with_fsdp_mem_tracker(record):
    case = on_two_ranks(record, "Tracked")
    rows = case.last_step("states", "--depth", 3, "--root", "Tracked")["states"]
    assert len(case.truth["states"]) == BLOCKS + 1
    for module, states in case.truth["states"].items():
        assert len(states) == 10
        for state, theirs in states.items():
            ours = only(rows, module=module, state=state.lower().replace(" ", "_").replace("-", "_"))
            if state.startswith("Peak"):  # ours includes the scratch memory of operators and of gloo
                assert ours["total"] >= theirs["Total"]
                continue
            for their_name, name in TRACKER_CATEGORIES.items():
                assert ours[name] == theirs[their_name], (module, state, name)
            # It takes a full gradient for Temp until the unit's backward pass is over.
            assert 0 <= ours["unsharded_gradient"] - theirs["Unsharded Grad"] <= theirs["Temp"]
            if state.endswith("Forward"):
                assert ours["activation"] + ours["input"] == theirs["Activation"]


def test_wrappers_stay_out_of_module_names(record):
    for case in on_two_ranks(record, "Checkpointed"), on_fake_group(record, "Flat"):
        names = [row["module"] for row in case.last_step("modules", "--depth", "all")["modules"]]
        assert f"{case.name}.layers.0.up" in names
        assert not [name for name in names if "_module" in name or "FSDP" in name or "Parallel" in name]


@pytest.mark.parametrize("name", ["Flat", "Original"])
def test_a_flat_shard_belongs_to_the_modules_whose_parameters_it_holds(record, name):
    """Rank 0's quarter of a block is its norm, and the start of the weight that follows."""
    case = on_fake_group(record, name)
    rows = case.last_step("modules", "--depth", "all", "--root", f"{name}.layers.0", "--device", "cuda:0")["modules"]
    norm, up, down = (only(rows, module=f"{name}.layers.0.{child}") for child in ("norm", "up", "down"))
    assert (norm["parameter"], norm["optimizer"]) == (2 * 128 * 4, 2 * 2 * 128 * 4)
    assert up["parameter"] == pytest.approx(case.truth["block"] / 4 - norm["parameter"], abs=ROUNDING)
    assert up["optimizer"] == 2 * up["parameter"]
    assert (down["parameter"], down["optimizer"]) == (0, 0)


def test_the_wrappers_casts_are_its_all_gather_and_reduce_scatter_buffers(record):
    case = on_fake_group(record, "Mixed")
    peaks = case.category_peaks("cuda:0")
    assert peaks["all_gather"] == pytest.approx(case.truth["block"] / 4 / 2, abs=ROUNDING)
    assert peaks["reduce_scatter"] == case.truth["block"]


@pytest.mark.parametrize(("job", "name"), [(on_two_ranks, "RootOnly"), (on_fake_group, "Whole")])
def test_sharding_only_the_root_is_explained(record, job, name):
    case = job(record, name)
    row = only(case.fsdp()["fsdp"], rank=0)
    assert (row["largest_unit"], row["largest_unit_bytes"]) == (name, case.truth["parameters"])
    assert row["unsharded_at_peak"] >= case.truth["parameters"]
    assert list(case.findings()) == ["fsdp_one_unit"]


@pytest.mark.parametrize(("job", "name"), [(on_two_ranks, "NoSync"), (on_fake_group, "Unsynced")])
def test_no_sync_keeps_full_gradients(record, job, name):
    case = job(record, name)
    assert case.findings() == {"fsdp_full_gradients": case.truth["parameters"]}


def test_units_that_are_not_resharded_are_explained(record):
    case = on_two_ranks(record, "Gathered")
    assert case.findings() == {"fsdp_not_resharded": case.truth["parameters"] - case.truth["block"]}


@pytest.mark.parametrize(
    ("job", "name"),
    [
        *((on_two_ranks, name) for name in ("Blocks", "Sync", "Mixed", "Checkpointed", "Plain")),
        *((on_fake_group, name) for name in ("Flat", "Original", "Hybrid", "Offloaded")),
    ],
)
def test_healthy_sharding_raises_no_alarm(record, job, name):
    assert job(record, name).findings() == {}


def test_full_gradients_are_known_as_such_when_memory_runs_out_among_them(record):
    case = on_fake_group(record, "Failing")
    rows = case.last_step("live", "--at", "oom", "--by", "category", "--root", "Failing", "--device", "cuda:0")["live"]
    held = {row["category"]: row["bytes"] for row in rows}
    assert held["unsharded_parameter"] == case.truth["parameters"]
    assert held["unsharded_gradient"] >= case.truth["block"]
    assert "gradient" not in held


def test_every_hook_is_placed_and_none_fails(record):
    for case in on_two_ranks(record, "Blocks"), on_fake_group(record, "Flat"):
        assert "hook" not in run("memreport", "fsdp", case.trace).stdout


@pytest.mark.slow
def test_recording_changes_no_weight_graph_or_warning_under_compile(record):
    recording = record("distributed/compiled.py")
    assert recording.truth == json.loads(run(PYTHON, SCRIPTS / "distributed" / "compiled.py").stdout)
    assert all(case["graphs"] for case in recording.truth.values())
    for name in "Blocks", "Whole":
        assert only(Case(recording, name).fsdp()["fsdp"])["num_all_gathers"] == STEPS * (2 * 2 + 1)
    assert Case(recording, "Replicated").last_step("states")["states"][0]["gradient"]
