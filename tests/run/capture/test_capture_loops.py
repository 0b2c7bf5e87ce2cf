"""Models, optimizers and iterations are found with no help, and each tensor gets its role."""

import pytest

from support import only

WIDTH, BATCH = 64, 32
SQUARE = WIDTH * WIDTH * 4
LINEAR = 4 * SQUARE
BLOCK = 2 * LINEAR
MODEL = 2 * BLOCK
ONE_BATCH = BATCH * WIDTH * 4
STEP_COUNTER = 4
FREE, STEP_END, SPAN_BEGIN, SPAN_END, COLLECT_BEGIN, COLLECT_END = 2, 17, 19, 20, 25, 26
STEP_SKIPPED = 1 << 6


@pytest.fixture(scope="module")
def cases(record):
    played = record.play("capture/loops.py")
    assert "memcap:" not in played.stderr
    return played


def roots(case):
    return [name for name, row in case.modules.items() if row["depth"] == 1 and name != "(no module)"]


@pytest.mark.parametrize("name", ["checkpoint_reentrant", "checkpoint_non_reentrant"])
def test_checkpointing_holds_only_weights_and_gradients_after_each_of_200_steps(cases, name):
    rows = [row for row in cases[name].table("iterations", "iterations") if 1 <= row["iteration"] <= 200]
    assert [row["end_allocated"] for row in rows] == [2 * MODEL] * 200


@pytest.mark.parametrize("name", ["checkpoint_reentrant", "checkpoint_non_reentrant"])
def test_recomputation_is_labelled_and_is_no_second_call(cases, name):
    states = {row["state"] for row in cases[name].table("states", "states", "--depth", "3")}
    assert {"pre_recompute", "peak_recompute", "post_recompute", "peak_backward"} <= states
    assert cases[name].modules["Model.layers.0"]["calls"] == 200


def test_a_compiled_model_is_one_row_that_says_so(cases):
    modules = cases["compiled_model"].modules
    assert roots(cases["compiled_model"]) == ["Model", "MSELoss"]
    assert (modules["Model"]["compiled"], modules["Model"]["calls"], modules["Model"]["parameter"]) == (True, 3, MODEL)
    assert modules["Model.layers.0"]["calls"] == 0


def test_each_compiled_layer_is_a_row_that_says_so(cases):
    modules = cases["compiled_layers"].modules
    assert not modules["Model"]["compiled"]
    for name in "Model.layers.0", "Model.layers.1":
        assert (modules[name]["compiled"], modules[name]["calls"], modules[name]["parameter"]) == (True, 3, BLOCK)


def test_a_compiled_optimizer_still_ends_iterations(cases):
    assert cases["compiled_optimizer"].iterations == 3
    assert cases["compiled_optimizer"].highest("optimizer") == BLOCK


@pytest.mark.parametrize("name", ["optimizer_compiled_whole", "everything_compiled_with_accumulation"])
def test_a_step_that_is_compiled_whole_ends_an_iteration(cases, name):
    assert len(cases[name].events(STEP_END)) == cases[name].iterations == 3
    assert cases[name].highest("optimizer") == BLOCK


def test_a_change_of_weights_by_hand_is_not_taken_for_a_compiled_step(cases):
    assert cases["weights_changed_between_compiled_passes"].iterations == 3


def test_an_optimizer_whose_class_came_from_a_pickle_ends_iterations(cases):
    assert cases["optimizer_from_a_pickle"].iterations == 3


def test_calling_the_engine_directly_is_a_backward_pass_like_any_other(cases):
    usual, direct = (
        cases[name].table("states", "states", "--depth", "all")
        for name in ("backward_as_usual", "backward_by_the_engine")
    )
    assert only(usual, module="Model.layers.0.up", state="peak_backward")
    assert direct == usual


def test_each_trial_of_a_search_has_a_model_of_its_own(cases):
    case = cases["trials"]
    assert [case.modules[name]["calls"] for name in roots(case) if name.startswith("Model")] == [1] * 12
    assert "Model#12.layers.11" in case.modules
    assert "Model#11.layers.11" not in case.modules


def test_a_scripted_model_owns_the_weights_that_it_shares_with_its_original(cases):
    scripted = only(cases["scripted"].modules.values(), depth=1, compiled=True)
    assert (scripted["calls"], scripted["parameter"]) == (3, MODEL)


def test_both_calls_of_a_module_count_and_a_tied_weight_once(cases):
    modules = cases["shared"].modules
    assert modules["Shared.body.0"]["calls"] == 6
    assert [modules[name]["parameter"] for name in ("Shared", "Shared.body.0", "Shared.head")] == [SQUARE, SQUARE, 0]
    assert modules["Shared.head"]["gradient"] == modules["Shared.head"]["optimizer"] == 0


def test_a_late_start_counts_what_was_there_with_its_roles(cases):
    case = cases["late_start"]
    assert case.device["preexisting"] == case.truth["held"]
    assert case.iterations == 2
    assert case.modules["Model"]["parameter"] == MODEL
    assert case.modules["Model"]["optimizer"] == 2 * MODEL + 4 * STEP_COUNTER


def test_accumulated_batches_are_one_iteration(cases):
    case = cases["accumulation"]
    assert (case.iterations, case.modules["Model"]["calls"], case.highest("gradient")) == (3, 12, MODEL)


def test_a_step_that_the_scaler_skips_still_ends_an_iteration(cases):
    case = cases["mixed_precision"]
    assert (case.truth["steps_taken"], case.iterations) == (3, 4)
    assert [event.flags for event in case.events(STEP_END)] == [0, STEP_SKIPPED, 0, 0]


def test_several_models_are_told_apart_and_one_that_never_runs_has_its_weights(cases):
    case = cases["several_models"]
    found = [(case.modules[name]["calls"], case.modules[name]["parameter"]) for name in roots(case)]
    assert roots(case) == ["Model", "Model#2", "Model#3"]
    assert found == [(6, BLOCK), (6, 3 * BLOCK), (0, BLOCK)]
    assert case.iterations == 3


def test_without_an_optimizer_each_call_is_an_iteration(cases):
    assert cases["inference"].iterations == 5
    assert cases["inference"].device["peak_in_evaluation"]


def test_the_scripts_own_steps_and_spans_are_recorded(cases):
    case = cases["own_steps"]
    assert (case.iterations, len(case.events(SPAN_BEGIN)), len(case.events(SPAN_END))) == (2, 2, 2)


def test_state_that_appears_late_and_is_replaced_in_each_step_is_optimizer_state(cases):
    rows = cases["own_optimizer"].table("states", "states", "--depth", "1", "--iteration", "5")
    assert only(rows, module="Block", state="pre_forward")["optimizer"] == 2 * BLOCK
    assert cases["own_optimizer"].highest("other") == 0


def test_gradients_that_the_script_assigns_are_gradients_in_every_step(cases):
    case = cases["gradients_by_hand"]
    for iteration in "1234":
        rows = case.table("states", "states", "--depth", "1", "--iteration", iteration)
        assert only(rows, module="Block", state="post_backward")["gradient"] >= BLOCK
    assert case.highest("parameter") == case.highest("gradient") == BLOCK + WIDTH * 4


def test_weights_keep_their_role_when_they_move(cases):
    rows = cases["moved_weights"].table("live", "live", "--at", "end", "--by", "category")
    norm = 2 * WIDTH * 8
    assert {row["category"]: row["bytes"] for row in rows} == {
        "parameter": 2 * 2 * SQUARE + norm,
        "buffer": norm + 8,
        "optimizer": 2 * 2 * SQUARE + STEP_COUNTER,
    }


def test_a_model_that_runs_out_of_memory_before_its_first_call_is_named(cases):
    case = cases["dropped_before_its_first_call"]
    assert only(case.summary["processes"])["out_of_memory_events"] == 1
    assert case.modules["Model.layers.1.down"]["parameter"] == LINEAR


def test_a_model_that_is_wrapped_after_it_ran_moves_under_its_wrapper(cases):
    assert roots(cases["wrapped_later"]) == ["Sequential", "MSELoss"]
    assert cases["wrapped_later"].modules["Sequential.wrapped"]["calls"] == 2


def test_modules_that_come_and_go_do_not_add_rows_for_ever(cases):
    case = cases["models_come_and_go"]
    blocks = [case.modules[name]["calls"] for name in roots(case) if name.startswith("Block")]
    assert (len(blocks), sum(blocks), case.modules["Tanh"]["calls"]) == (8, 40, 40)


def test_inputs_are_found_inside_containers_and_keywords(cases):
    assert cases["nested_inputs"].highest("input") == 2 * ONE_BATCH


def test_backward_finds_the_calls_of_the_thread_that_made_each_node(cases):
    rows = cases["two_threads"].table("states", "states", "--iteration", "2")
    case = cases["two_threads"]
    for name in "Left.up", "Left.down", "Right.up", "Right.down":
        assert case.modules[name]["peak_during"] > 2 * BLOCK + LINEAR, "only backward gets this high"
    assert any(row["state"] == "peak_backward" for row in rows)


def test_code_at_a_reused_address_gets_its_own_file_and_line(cases):
    rows = cases["reused_code_addresses"].table("live", "live", "--at", "end")
    assert {(row["file"], row["line"]) for row in rows} == {(f"made_é_{index}.py", index + 1) for index in range(50)}


def test_a_free_by_the_collector_falls_inside_its_collection(cases):
    case = cases["cycle"]
    (free,) = case.events(FREE)
    spans = zip(case.events(COLLECT_BEGIN), case.events(COLLECT_END), strict=True)
    assert any(begin.time <= free.time <= end.time and begin.values[1] == 2 for begin, end in spans)


def test_no_stack_holds_a_frame_of_memcaps(cases):
    for row in cases["own_steps"].table("live", "live", "--by", "stack"):
        assert "loops.py" in row["stack"]
        assert "site-packages/memcap/" not in row["stack"]
