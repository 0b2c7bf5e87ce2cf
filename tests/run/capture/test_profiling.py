"""Functions profiled under a configuration, and the files of `memreport stats`. CUDA figures are the stand-in's."""

import pickle

import pytest
import yaml

from support import PYTHON, SCRIPTS, only, run

FOLDER = SCRIPTS / "profiling"
ATTRIBUTES = {f"{kind}_{name}" for kind in ("rss", "npp") for name in ("pre_forward", "post_forward", "diff")}


def settings(*assignments):
    return tuple(word for assignment in assignments for word in ("--set", assignment))


def entries(folder):
    return yaml.safe_load((folder / "rank_0_memory_stats.yaml").read_text())


def keys(function, *calls):
    return [f"0.{function}.{call}.{edge}" for call in calls for edge in ("start", "end")]


@pytest.fixture
def on_cuda(record):
    return record("profiling/loop.py", "cuda", no_gpu=True, options=("-c", FOLDER / "everything.yaml"))


@pytest.fixture
def with_own_hooks(record):
    return record("profiling/loop.py", "cpu", options=("-c", FOLDER / "own_hooks.yaml"))


@pytest.fixture
def lightning(record):
    return record("profiling/lightning_module.py", no_gpu=True, options=("-c", FOLDER / "lightning.yaml"))


@pytest.mark.slow
def test_keys_npp_and_cuda_values_equal_finetuning_schedulers(lightning, tmp_path):
    printed = run(PYTHON, FOLDER / "lightning_module.py", FOLDER / "lightning.yaml", no_gpu=True, cwd=tmp_path).stdout
    theirs, ours = yaml.safe_load(printed.splitlines()[-1]), entries(lightning.trace.parent / "stats")
    assert list(ours) == list(theirs) == keys("training_step", 2, 3) + keys("validation_step", 2, 3)
    assert theirs["0.training_step.2.end"]["npp_diff"] > 0 < theirs["0.training_step.2.end"]["allocation.all.peak"]
    for key, entry in theirs.items():
        assert set(ours[key]) - {"call_peak_allocated", "saved_activation_bytes"} == set(entry)
        comparable = [name for name in entry if not name.startswith(("rss", "vms"))]
        assert {name: ours[key][name] for name in comparable} == {name: entry[name] for name in comparable}


def test_saved_activation_bytes_counts_each_storage_once_and_no_weight(lightning):
    end = entries(lightning.trace.parent / "stats")["0.training_step.2.end"]
    batch, hidden = 32 * 64 * 4, 32 * 512 * 4
    assert end["saved_activation_bytes"] == batch + 2 * hidden
    assert end["npp_diff"] == batch + 4 * hidden + 512 * 512 * 4 + 512 * 8 * 4
    rows = lightning.report("stats", "--depth", "all", "--no-files")["module_attributes"]
    middle = only(rows, module="Scaled.body.2", function="training_step", call=2)
    assert (middle["saved_activation_bytes"], middle["npp_diff"]) == (hidden, hidden + 512 * 512 * 4)


def test_the_trainers_step_is_found_by_name_and_counted_once(record):
    found = entries(record("profiling/trainer.py", options=settings("schedule.max_iter=0")).folder)
    assert list(found) == keys("training_step", 2, 3)
    assert found["0.training_step.3.end"]["saved_activation_bytes"] == 2 * 16 * 4


def test_each_function_gets_the_kinds_of_result_that_list_it(on_cuda):
    found = entries(on_cuda.trace.parent)
    assert list(found) == keys("train_step", 2, 3) + keys("evaluate", 2)
    assert set(found["0.evaluate.2.start"]) == ATTRIBUTES | {"rss", "vms", "saved_activation_bytes"}
    assert on_cuda.truth["stats"][1].items() <= found["0.train_step.2.end"].items()
    assert "never_there is in collect_funcs, and was never called" in on_cuda.stderr
    assert "evaluate is in collect_funcs" not in on_cuda.stderr


def test_a_calls_peak_is_its_own_and_the_users_counter_is_not_reset(on_cuda):
    found, peaks = entries(on_cuda.trace.parent), on_cuda.truth["peaks"]
    assert found["0.train_step.2.end"]["call_peak_allocated"] == peaks[1]
    # The script resets PyTorch's counter before every step but the third.
    assert peaks[2] == peaks[1] == found["0.train_step.3.end"]["allocated_bytes.all.peak"]
    assert peaks[3] < found["0.train_step.3.end"]["call_peak_allocated"] < peaks[1]


def test_snapshots_hold_what_was_allocated_at_each_end_of_the_call(on_cuda):
    found = entries(on_cuda.trace.parent)
    names = {path.name for path in on_cuda.trace.parent.glob("cuda_alloc_*")}
    assert names == {f"cuda_alloc_rank_{key}.pickle" for key in keys("train_step", 2, 3)}
    for key in keys("train_step", 2, 3):
        snapshot = pickle.loads((on_cuda.trace.parent / f"cuda_alloc_rank_{key}.pickle").read_bytes())
        blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
        live = sum(block["size"] for block in blocks if block["state"] == "active_allocated")
        assert live == found[key]["allocated_bytes.all.current"]


def test_the_log_follows_its_depth_units_root_and_grid(on_cuda):
    assert {path.name for path in on_cuda.trace.parent.glob("*.log")} == {
        f"fsdp_mem_rank_0_train_step_{call}.log" for call in (2, 3)
    }
    lines = (on_cuda.trace.parent / "fsdp_mem_rank_0_train_step_2.log").read_text().splitlines()
    heading, *rows = [[cell.strip() for cell in line.split("|")[1:]] for line in lines if line.startswith("|")]
    assert {row[0] for row in rows} == {f"Net.layers.{index}" for index in range(4)}
    assert {"pre_forward", "peak_backward"} <= {row[heading.index("state")] for row in rows}
    assert max(int(row[heading.index("total (B)")]) for row in rows) <= on_cuda.truth["peaks"][1]
    assert f"peaked at {on_cuda.truth['peaks'][1]} B" in lines[0]


def test_the_logs_settings_are_memreports_defaults(on_cuda):
    table = run("memreport", "modules", on_cuda.trace).stdout
    assert "at_peak (B)" in table
    assert "embed" not in table


def test_stats_makes_the_same_files_again_anywhere(on_cuda, tmp_path):
    files = on_cuda.report("stats", "--save-dir", tmp_path / "new" / "folder")["files"]
    assert len(files) == 2 + 4 + 2
    for path in (tmp_path / "new" / "folder").iterdir():
        assert path.read_bytes() == (on_cuda.trace.parent / path.name).read_bytes()


def test_the_files_survive_running_out_of_memory_and_being_killed(record):
    options = settings("collect_funcs.default=train_step", "schedule.max_iter=0")
    crash = record("profiling/loop.py", "cuda", "crash", no_gpu=True, check=False, options=options)
    assert crash.status == 137
    found = entries(crash.trace.parent)
    assert list(found) == keys("train_step", 2, 3, 4)[:-1]
    assert [entry["num_ooms"] for entry in found.values()] == [0, 0, 0, 1, 1]
    assert [row["failed"] for row in crash.report("stats", "--no-files")["calls"]] == [False, True, True]
    assert "Call 4 of train_step never ended" in crash.stderr


def test_own_hooks_set_attributes_that_are_saved(with_own_hooks):
    found = entries(with_own_hooks.trace.parent)
    end = found["0.train_step.3.end"]
    assert (end["forwards"], end["handle_works"], end["output_shape"]) == (1, True, [6, 64, 512])
    assert isinstance(end["output_mean"], float)
    assert end["training"] is True  # the model's own attribute is read, and never zeroed
    assert end["npp_diff"] > 0
    assert pickle.loads((with_own_hooks.trace.parent / "rank_0_memory_stats.pickle").read_bytes()) == found


def test_hooks_come_off_once_the_retaining_function_has_passed_max_iter(with_own_hooks):
    each = with_own_hooks.truth["modules"]
    assert with_own_hooks.truth["hook_calls"] == [0, each, 2 * each, 2 * each, 2 * each, 2 * each]
    assert set(entries(with_own_hooks.trace.parent)["0.evaluate.2.start"]) == {"rss", "vms"}


def test_a_hook_that_raises_is_a_warning(with_own_hooks):
    assert "the hook broken raised KeyError" in with_own_hooks.stderr


@pytest.mark.parametrize(
    "scenario",
    [
        *("changed_in_place", "output_is_freed", "functional_gradient", "checkpointed", "swapped_weights"),
        *("sparse_operand", "double_backward", "pickled", "own_hooks_inside", "own_hooks_around"),
        *("compiled_model", "compiled_transform", "compiled_step"),
    ],
)
def test_a_collected_call_does_what_a_plain_one_does(record, scenario):
    options = settings("collect_funcs.default=step,forward", "schedule={warmup_iters: 0, max_iter: 0}")
    recording = record("profiling/unchanged.py", options=options)
    plain, collected = recording.truth[scenario]
    assert collected == plain
    found = entries(recording.trace.parent)
    assert found["0.step.1.end"]["npp_diff"] > 0
    assert "0.forward.2.end" in found
    assert "memcap:" not in recording.stderr


def test_a_script_gives_its_configuration_as_a_dict(tmp_path):
    outcome = yaml.safe_load(run(PYTHON, FOLDER / "from_python.py", cwd=tmp_path).stdout)
    assert outcome["errors"] == [
        "config: unknown key 'max_itr'; did you mean 'max_iter'?",
        "config: cannot import the hook 'json.lods': json has no 'lods'; did you mean 'loads'?",
    ]
    found = entries(tmp_path / "first")
    assert list(found) == keys("step", 1)
    assert (found["0.step.1.end"]["rows"], found["0.step.1.end"]["saved_activation_bytes"]) == (4, 4 * 8 * 4)
    assert outcome["packed_and_unpacked"] == [1, 1]
    assert list(entries(tmp_path / "second")) == keys("step", 2)

    assert "no configuration" in run("memreport", "stats", tmp_path / "plain.zst").stdout
    assert not list(tmp_path.glob("rank_*"))
    assert outcome["attributes_with_no_configuration"] == []


def test_memprofilable_changes_nothing_with_no_recording():
    script = """if True:
        import inspect, sys, memcap
        class Steps:
            @memcap.memprofilable
            def method(self, x, *, y=2): "Help."; return x + y
            @memcap.memprofilable
            @staticmethod
            def static(x): return x
        print(Steps().method(1), Steps().static(4), inspect.signature(Steps.method), Steps.method.__doc__)
        print("torch" in sys.modules)"""
    assert run(PYTHON, "-c", script).stdout == "3 4 (self, x, *, y=2) Help.\nFalse\n"


@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        ("own_hooks.note_inptu", "own_hooks has no 'note_inptu'; did you mean 'note_input'?"),
        ("own_hoks.note_input", "no module named 'own_hoks'; did you mean 'own_hooks'?"),
        ("hooks.inner.absent", "hooks.inner has no 'absent'"),
        ("hooks.inner", "it is a module"),
        ("__main__.defind", "the script has no 'defind'; did you mean 'defined'?"),
        ("__main__.defined", None),
        ("hooks.inner.present", None),
        ("os.path.join", None),
    ],
)
def test_a_missing_hook_is_refused_before_the_command_starts(tmp_path, hook, reason):
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks" / "inner.py").write_text("raise SystemExit('not to be run')\npresent = print\n")
    (tmp_path / "own_hooks.py").write_text((FOLDER / "own_hooks.py").read_text())
    (tmp_path / "train.py").write_text("def defined(module, args): pass\nprint('started')\n")
    (tmp_path / "profile.yaml").write_text(f"memory_hooks:\n  pre_forward_hooks:\n    - {hook}\n")
    done = run("memcap", "-c", "profile.yaml", PYTHON, "train.py", cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == ((125, "") if reason else (0, "started\n"))
    assert (f"memcap: profile.yaml:3: cannot import the hook '{hook}': {reason}" in done.stderr) == bool(reason)


def test_the_manual_has_every_key():
    manual = (SCRIPTS.parents[1] / "docs" / "configuration.md").read_text()
    lines = run("memcap", "--help").stdout.partition("memprofiler_cfg:")[2].splitlines()
    names = [line.split(":")[0].strip() for line in lines if line.startswith("  ") and line[2] != " " and ": " in line]
    assert "schedule.max_iter" in names
    assert [name for name in names if f"`{name}`" not in manual] == []
