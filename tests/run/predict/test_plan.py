"""Plans, applied and run on the stand-in with the capacity that they were made for."""

import cases
import pytest
from cases import ran_out
from reruns import folder_with, trace

from support import MIB, only, report, run

pytestmark = pytest.mark.slow

ROOMY = {"model": "plain", "device": "cuda", "staged": True}
LEAN = {**ROOMY, "batch": 1, "steps": 3}
DIED_FIRST = {**ROOMY, "capacity_mib": 500}
DIED_SECOND = {**ROOMY, "capacity_mib": 1050}
COMPILED = {"model": "plain", "steps": 1, "code": "model.layers[1].compile(backend='eager')"}
ASKED = [(ROOMY, 950), (ROOMY, 640), (ROOMY, 400), (DIED_SECOND, 1050)]


@pytest.fixture(scope="module")
def folder(record):
    folder = folder_with(record, [ROOMY, LEAN, DIED_FIRST, DIED_SECOND, COMPILED])
    cases.record(folder, [one for asked in ASKED for one in cases.promises(folder, *asked)])
    return folder


@pytest.mark.parametrize(("recorded", "budget"), ASKED)
def test_every_plan_and_largest_batch_fits(folder, recorded, budget):
    promised = cases.promises(folder, recorded, budget)
    assert promised
    assert [one for one in promised if ran_out(folder, one)] == []


def test_the_best_plan_recomputes_no_more_than_it_must(folder):
    best = report("plan", trace(folder, ROOMY), "--budget", "950MiB")["plan"][0]
    count = len(best["layers"].split(","))
    fewer = report("whatif", trace(folder, ROOMY), "--checkpoint", "selective", "--checkpoint-ratio", (count - 1) / 8)
    assert best["ranks"] == 1
    assert only(fewer["whatif"], device="cuda:0")["predicted_peak"] > 0.95 * 950 * MIB


def test_a_plans_flags_give_its_figures(folder):
    for plan in report("plan", trace(folder, ROOMY), "--budget", "640MiB")["plan"]:
        rows = report("whatif", trace(folder, ROOMY), "--budget", "640MiB", *plan["flags"].split())["whatif"]
        assert max(row["predicted_peak"] for row in rows) == plan["predicted_peak"]


def test_a_run_that_fits_is_left_alone(folder):
    assert [plan["flags"] for plan in report("plan", trace(folder, ROOMY), "--budget", "40GiB")["plan"]] == [""]


def test_where_nothing_fits_the_floor_is_explained(folder):
    answer = report("plan", trace(folder, LEAN), "--budget", "20MiB")
    floor = answer["floor"][0]
    assert answer["plan"] == []
    assert floor["optimizer"] == 2 * floor["parameter"]
    assert any("follows the parameters" in note["text"] for note in answer["notes"])


def test_a_death_in_the_second_step_is_predicted_from_the_first(folder):
    row = only(report("whatif", trace(folder, DIED_SECOND))["whatif"], device="cuda:0")
    assert ran_out(folder, DIED_SECOND)
    assert not row["fits"]
    assert row["predicted_peak"] == pytest.approx(cases.real_peaks(folder, ROOMY, "allocated")[0], abs=32 << 10)


@pytest.mark.parametrize(("recorded", "words"), [(DIED_FIRST, "at batch size 1"), (COMPILED, "layers.1 is a compiled")])
def test_a_trace_that_supports_no_prediction_says_what_to_record(folder, recorded, words):
    done = run("memreport", "plan", trace(folder, recorded), "--budget", "1GiB", check=False)
    assert done.returncode == 2
    assert words in done.stderr
