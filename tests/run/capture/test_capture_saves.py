"""What autograd saves, as the first iterations record it."""

import platform

import pytest

import trace_reader

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="saves are recorded only on x86-64")

ALLOCATE, FREE = 1, 2
SAVE, LET_GO, UNPACK, NODE_RETURN, NODE_RELEASE = range(28, 33)
SCATTERED, BROADCAST, PADDED = 1, 2, 4


@pytest.fixture(scope="module")
def cases(record):
    played = record.play("capture/saves.py")
    assert "memcap:" not in played.stderr
    return played


def test_a_save_has_the_tensors_own_size_and_layout(cases):
    saves = [(event.size, event.flags, event.values[0]) for event in cases["layouts"].events(SAVE)]
    assert saves == [
        (3 * 5 * 4, 0, 0),
        (4 * 7 * 4, SCATTERED | BROADCAST, 0),
        (2 * 11 * 4, SCATTERED, 0),
        (6 * 3 * 4, SCATTERED, 0),
        (2 * 13 * 2, 0, 0),
        (2 * 2 * 3 * 5 * 4, SCATTERED | PADDED, 5 * 4),
    ]
    assert [event.size for event in cases["layouts"].events(UNPACK)] == [size for size, _, _ in reversed(saves)]


def test_a_python_number_is_no_save(cases):
    assert cases["python_number"].events(SAVE) == []


@pytest.mark.parametrize(
    "name", ["held_by_a_variable_and_then_by_a_view", "saved_as_a_result", "saved_through_many_views"]
)
def test_a_block_is_let_go_when_its_last_reference_outside_autograd_is(cases, name):
    events = list(trace_reader.events(cases[name].trace))
    (index,) = (index for index, event in enumerate(events) if event.kind == LET_GO)
    assert events[index].address == cases[name].events(SAVE)[0].address
    assert (events[index + 1].kind, events[index + 1].size) == (ALLOCATE, 1003)


def test_a_node_unpacks_works_returns_and_then_drops_what_it_saved(cases):
    events = list(trace_reader.events(cases["held_by_a_variable_and_then_by_a_view"].trace))
    kinds = [event.kind for event in events]
    unpack, returned, released = (kinds.index(kind) for kind in (UNPACK, NODE_RETURN, NODE_RELEASE))
    assert ALLOCATE in kinds[unpack:returned]
    assert returned < released
    assert (events[released + 1].kind, events[released + 1].address) == (FREE, events[unpack].address)


def test_a_graph_that_is_dropped_leaves_its_block_to_python(cases):
    assert len(cases["branch_that_is_dropped"].events(SAVE)) == 50
    assert cases["branch_that_is_dropped"].events(LET_GO) == []


@pytest.mark.parametrize(("name", "count"), [("custom_function", 17), ("under_saved_tensor_hooks", 19)])
def test_saves_made_from_python_are_seen(cases, name, count):
    assert [event.size for event in cases[name].events(SAVE) + cases[name].events(UNPACK)] == [count * 4] * 2


def test_only_the_first_iterations_pay_for_it_and_they_are_whole(cases):
    assert cases["long_run"].iterations == 8
    assert len(cases["long_run"].events(SAVE)) == len(cases["long_run"].events(UNPACK)) == 5 * 1000
    assert [event.size for event in cases["after_a_long_run"].events(SAVE)] == [21 * 4]
