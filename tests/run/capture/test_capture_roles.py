"""Most backward passes end with no scan of the modules, and that loses no role."""

import pytest

import trace_reader

STEPS, CHANGE, LAYER_TENSORS = 12, 6, 2
ROLE, BUFFER, GRADIENT = 7, 1, 2


@pytest.fixture(scope="module")
def cases(record):
    played = record.play("capture/roles.py")
    assert "memcap:" not in played.stderr
    return played


def roles(case, category):
    return [event for event in case.events(ROLE) if event.values[0] == category]


def test_a_steady_run_is_seldom_scanned_and_each_gradient_has_its_module(cases):
    gradients = roles(cases["steady"], GRADIENT)
    assert 1 <= cases["steady"].truth["scans"] <= 10
    assert len(gradients) == 100 * 2 * LAYER_TENSORS
    assert len({event.subject for event in gradients} - {0}) == 2


def test_gradients_that_take_the_place_of_an_optimizers_are_found_at_once(cases):
    assert len(roles(cases["thawed_outside_the_optimizer"], GRADIENT)) == STEPS * LAYER_TENSORS


def test_a_sparse_gradient_is_found_in_every_step(cases):
    gradients = roles(cases["sparse_and_accumulated"], GRADIENT)
    embedding = min(event.subject for event in gradients)
    indices_and_values = 2
    assert sum(event.subject == embedding for event in gradients) == STEPS * 3 * indices_and_values


def test_each_new_buffer_of_a_module_that_never_runs_is_found(cases):
    assert len(roles(cases["replaced_buffer"], BUFFER)) == 1 + STEPS - CHANGE


def test_a_role_has_the_dtype_shape_and_size_that_pytorch_tells(cases):
    case = cases["every_dtype_and_rank"]
    definitions = b"".join(payload.read() for _, payload in trace_reader.chunks(case.trace, 3))
    assert [label for label in case.truth["labels"] if label.encode() + b"\0" not in definitions] == []
    assert [event.size for event in roles(case, BUFFER)] == case.truth["sizes"]
