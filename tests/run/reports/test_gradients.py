"""`advice` on gradients that no optimizer uses. Each twin freezes them, and the stand-in says what that saved."""

import pytest

from support import only

pytestmark = pytest.mark.slow

# With the error of each, as a share of the saving.
UNUSED = {
    "adapters": 0.02,
    "accumulated": 0.02,
    "cleared_by_the_model": 0.028,
    "backbone": 0.026,
    "teacher": 0,
    "critic": 0,
}
HEALTHY = ["two_optimizers", "group_added", "moved_later", "manual_descent", "master_copies"]


@pytest.fixture(scope="module")
def scenes(record):
    return record.play("explain/gradients.py", "cuda", no_gpu=True)


def kinds(scenes, name):
    return {finding["kind"] for finding in scenes[name].report("advice")["advice"]}


@pytest.mark.parametrize("name", UNUSED)
def test_freezing_saves_what_was_promised(scenes, name):
    saved = scenes[name].truth["peak_allocated"] - scenes[f"{name}_mended"].truth["peak_allocated"]
    finding = only(scenes[name].report("advice")["advice"], kind="unused_gradients")
    assert finding["saving"] == pytest.approx(saved, rel=UNUSED[name])
    assert "stale_gradients" not in kinds(scenes, name)


@pytest.mark.parametrize("name", [*HEALTHY, *(f"{name}_mended" for name in UNUSED)])
def test_gradients_that_are_used_raise_no_alarm(scenes, name):
    assert not kinds(scenes, name) & {"unused_gradients", "stale_gradients"}
