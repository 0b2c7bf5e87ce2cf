"""What is inferred from dumps of real loops, against the loops' own arithmetic."""

import pickle

import pytest

from dump_support import categories, device, saved
from handmade_dumps import CALL, MIB, TORCH, entry, frames, main_at, snapshot, training_snapshot
from support import only, report, run

pytestmark = pytest.mark.slow

# As in fixtures/scripts/dumps/loops.py.
STEPS, BATCH, WEIGHTS = 4, 8192 * 256 * 4, 3 * (256 * 256 + 256) * 4
FORMS = ["snapshot", "untimed", "profile"]


@pytest.fixture
def loops(record):
    return record.play("dumps/loops.py", no_gpu=True, env={"NO_GPU_DEVICES": 2, "NO_GPU_MIB": 1024}).folder


def without_times(dump):
    """As PyTorch wrote them before it had times and annotations."""
    histories = [
        [{key: item[key] for key in item if key != "time_us"} for item in each] for each in dump["device_traces"]
    ]
    return {"segments": dump["segments"], "device_traces": histories}


@pytest.fixture
def dump_of(loops, tmp_path):
    def find(scene, form):
        path = loops / f"{scene}.{'json' if form == 'profile' else 'pickle'}"
        return saved(tmp_path, without_times(pickle.loads(path.read_bytes()))) if form == "untimed" else path

    return find


def kinds(path, name="cuda:0"):
    rows = report("iterations", path, "--device", name)["iterations"]
    return [row["kind"] for row in rows if row["kind"] not in ("setup", "tail")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "scene", ["plain", "named_closure", "under_lightning", "scaled", "misleading_names", "decorated"]
)
def test_how_a_step_is_wrapped_or_named_changes_nothing(dump_of, scene, form):
    path = dump_of(scene, form)
    assert kinds(path) == ["training"] * STEPS
    found = categories(path)
    assert (found["input"], found["parameter"], found["optimizer"]) == (BATCH, WEIGHTS, 2 * WEIGHTS)
    assert device(path)["peak_phase"] == "backward"
    assert only(report("summary", path)["processes"])["iterations"] == STEPS


@pytest.mark.parametrize(
    ("scene", "form"),
    [*(("lbfgs", form) for form in FORMS), ("own_optimizer", "snapshot"), ("own_optimizer", "profile")],
)
def test_a_step_that_calls_its_closure_several_times_is_one_iteration(dump_of, scene, form):
    path = dump_of(scene, form)
    assert kinds(path) == ["training"] * STEPS
    assert categories(path)["input"] == BATCH
    assert scene == "lbfgs" or categories(path)["optimizer"] == WEIGHTS


@pytest.mark.parametrize("form", FORMS)
def test_a_job_that_dies_in_its_first_closure_has_an_input_and_no_state(dump_of, form):
    path = dump_of("died_in_closure", form)
    found = categories(path)
    assert found["input"] == 32 * BATCH and "optimizer" not in found
    assert kinds(path) == ["training"] and device(path)["peak_iteration"] == 1
    assert only(report("oom", path)["ooms"])["phase"] == "forward"


@pytest.mark.parametrize("form", FORMS)
def test_evaluation_is_a_call_that_no_backward_pass_uses(dump_of, form):
    assert kinds(dump_of("validated", form)) == ["training", "training", "training+evaluation", "training"]
    assert kinds(dump_of("two_views", form)) == ["training"] * STEPS


def test_inference_is_counted_by_calls_and_the_one_that_failed_is_not_labelled(dump_of):
    assert kinds(dump_of("served", "snapshot")) == ["evaluation"] * STEPS
    assert kinds(dump_of("served_until_full", "snapshot")) == ["evaluation"] * (STEPS - 1) + ["forward"]


@pytest.mark.parametrize("form", ["snapshot", "profile"])
def test_a_model_is_one_whatever_its_class_is_called_and_pytorchs_loss_is_none(dump_of, form):
    assert only(report("summary", dump_of("scored", form))["processes"])["iterations"] == STEPS


def test_only_a_models_forward_is_a_module(dump_of):
    def roots(scene):
        rows = report("modules", dump_of(scene, "snapshot"), "--depth", "1")["modules"]
        return {row["module"].partition("@")[0] for row in rows} - {"(no module)"}

    assert (roots("misleading_names"), roots("served")) == ({"container"}, {"loops"})


def test_a_data_set_in_the_models_file_is_no_parameter(tmp_path):
    def made_at(line):
        return frames(main_at(line), ("/home/ada/project/net.py", "__init__", line))

    dump = training_snapshot()
    dump["device_traces"][0][:0] = [
        entry("alloc", 100, 30, frames=made_at(1)),
        entry("alloc", 200, 8, frames=made_at(2)),
    ]
    assert categories(saved(tmp_path, dump))["parameter"] == 16 * MIB


def test_the_decorator_of_older_releases_does_not_mean_evaluation(tmp_path):
    stack = frames(
        main_at(5), (TORCH + "utils/_contextlib.py", "decorate_context", 1), main_at(9), CALL, ("net.py", "forward", 2)
    )
    step = [entry("alloc", 0, 4, frames=stack), entry("alloc", 4, 1, "backward"), entry("alloc", 5, 1, "step")]
    step += [entry("free_completed", offset, size) for offset, size in ((0, 4), (4, 1), (5, 1))]
    assert kinds(saved(tmp_path, snapshot(step * 3))) == ["training"] * 3


@pytest.mark.parametrize("form", ["snapshot", "untimed"])
def test_two_devices_share_their_iterations_and_both_leak(dump_of, form):
    path = dump_of("two_devices", form)
    assert kinds(path) == kinds(path, "cuda:1") == ["training"] * 6
    leaks = [(row["device"], row["bytes_per_iteration"]) for row in report("leaks", path)["leaks"]]
    assert sorted(leaks) == [("cuda:0", 40 * MIB), ("cuda:1", 40 * MIB)]
    assert ("lined up" in run("memreport", path).stdout) == (form == "untimed")


@pytest.mark.parametrize("form", ["snapshot", "untimed"])
def test_two_sound_devices_with_a_fused_optimizer_raise_no_alarm(dump_of, form):
    path = dump_of("two_fused", form)
    assert kinds(path) == ["training"] * 6 and not report("leaks", path)["leaks"]


def test_a_device_whose_ring_kept_less_is_lined_up_from_the_end(loops, tmp_path):
    dump = without_times(pickle.loads((loops / "two_devices.pickle").read_bytes()))
    history = dump["device_traces"][1]
    starts = [
        index for index, item in enumerate(history) if (item["action"], item["size"]) == ("segment_alloc", 40 * MIB)
    ]
    del history[: starts[2]]
    rows = report("iterations", saved(tmp_path, dump), "--device", "cuda:1")["iterations"]
    grown = [(row["end_allocated"] - row["start_allocated"]) // (39 * MIB) for row in rows if row["kind"] == "training"]
    assert grown == [0, 0, 1, 1, 1, 1]


def test_four_snapshots_are_four_ranks_and_one_is_the_outlier(loops):
    paths = [loops / f"snapshot_rank{rank}.pickle" for rank in (3, 2, 0, 1)]
    rows = report("ranks", *paths)["ranks"]
    assert sorted((row["rank"], row["attempt"], row["outlier"]) for row in rows) == [(n, 0, n == 2) for n in range(4)]
    assert "inferred from" in run("memreport", "ranks", *paths).stdout
    del paths[1]
    assert not any(row["outlier"] for row in report("ranks", *paths)["ranks"])
