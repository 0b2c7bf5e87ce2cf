"""`advice`, `diff` and `check`. Each change is really made, and the stand-in's allocator says what it saved."""

import pytest

from support import only, report, run

CURES = {
    "evaluation": "no_backward",
    "inference": "no_backward",
    "late_inference": "no_backward",
    "teacher": "no_backward",
    "long_run": "no_backward",
    "float_logits": "huge_blocks",
    "adam_temporaries": "optimizer_temporaries",
    "rmsprop_temporaries": "optimizer_temporaries",
    "late_zero_grad": "stale_gradients",
    "zeroed_gradients": "stale_gradients",
    "stale_outputs": "stale_outputs",
    "stale_predictions": "stale_outputs",
    "checkpoint_left": "setup_blocks",
    "fragmentation": "fragmentation",
    "full_cache": "fragmentation",
}

# Of the saving. The others are exact to the byte.
ERRORS = {
    "float_logits": 0.003,
    "adam_temporaries": 0.0002,
    "rmsprop_temporaries": 0.0001,
    "zeroed_gradients": 0.008,
    "checkpoint_left": 0.001,
    "llama_evaluation": 0.0015,
    "resnet_evaluation": 0.008,
}


@pytest.fixture(scope="module")
def scenes(record):
    return record.play("explain/advice.py", "cuda", no_gpu=True)


@pytest.fixture(scope="module")
def library(record):
    return record.play("explain/library_models.py", "cuda", no_gpu=True)


def saved(scenes, name, figure="peak_allocated"):
    return scenes[name].truth[figure] - scenes[f"{name}_mended"].truth[figure]


def assert_promise_kept(scenes, name, kind):
    finding = only(scenes[name].report("advice")["advice"], kind=kind)
    assert finding["saving"] == pytest.approx(saved(scenes, name, f"peak_{finding['lowers']}"), rel=ERRORS.get(name, 0))
    assert kind not in [finding["kind"] for finding in scenes[f"{name}_mended"].report("advice")["advice"]]


@pytest.mark.parametrize("name", CURES)
def test_making_the_change_saves_what_was_promised(scenes, name):
    assert_promise_kept(scenes, name, CURES[name])


@pytest.mark.parametrize("model", ["llama", "gpt2", "resnet"])
def test_no_grad_saves_what_was_promised_in_real_models(library, model):
    assert_promise_kept(library, f"{model}_evaluation", "no_backward")


def test_advice_and_whatif_agree_on_what_expandable_segments_save(scenes):
    finding = only(scenes["full_cache"].report("advice")["advice"], kind="fragmentation")
    predicted = only(scenes["full_cache"].report("whatif", "--allocator", "expandable_segments:True")["whatif"])
    assert predicted["predicted_reserved"] == scenes["full_cache"].truth["peak_reserved"] - finding["saving"]


def test_pytorchs_names_tell_a_loss_and_the_users_tell_nothing(scenes):
    assert "logits" in only(scenes["float_logits"].report("advice")["advice"], kind="huge_blocks")["change"]
    finding = only(scenes["misleading_names"].report("advice")["advice"], kind="huge_blocks")
    assert "attention_entropy" in finding["evidence"]
    assert "logits" not in finding["change"]
    assert "attention" not in finding["change"]


@pytest.mark.parametrize("name", ["llama", "gpt2", "resnet", "trainer"])
def test_healthy_training_has_no_leak_and_gets_no_advice(library, name):
    assert library[name].text("leaks").startswith("No leak")
    assert library[name].report("leaks")["leaks"] == library[name].report("advice")["advice"] == []


@pytest.mark.parametrize("name", ["float_logits", "checkpoint_left"])
def test_a_finding_names_the_line_that_made_its_blocks(scenes, name):
    finding = scenes[name].report("advice")["advice"][0]
    assert finding["file"].endswith("advice.py")
    assert finding["line"] == scenes[name].truth["line"]


def test_summary_shows_the_findings_in_order_of_saving(scenes):
    findings = scenes["stale_outputs"].report("summary")["advice"]
    assert [finding["kind"] for finding in findings] == ["optimizer_temporaries", "stale_outputs"]
    assert findings[0]["saving"] > findings[1]["saving"]
    assert "fused=True" in scenes["stale_outputs"].text("summary")


def test_each_of_diffs_tables_adds_up_to_the_change_largest_first(scenes):
    tables = report(
        "diff", scenes["checkpoint_left"].trace, scenes["checkpoint_left_mended"].trace, "--device", "cuda:0"
    )
    change = only(tables["peaks"])["change"]
    assert change == -saved(scenes, "checkpoint_left")
    for name in "categories", "modules", "lines":
        changes = [row["change"] for row in tables[name]]
        assert sum(changes) == change
        assert changes == sorted(changes, key=abs, reverse=True)
    assert tables["categories"][0]["category"] == "other"
    assert tables["lines"][0]["line"] == scenes["checkpoint_left"].truth["line"]


def test_diff_compares_snapshots(dumps):
    tables = report("diff", dumps / "loss-plain.pickle", dumps / "loss-fused.pickle")
    assert only(tables["peaks"])["change"] == 262163464 - 1048584196  # as PyTorch's own viewer has them


@pytest.mark.parametrize("arguments", [[], ["--iteration", "2"], ["--iteration", "2", "--iteration", "99"]])
def test_diff_of_one_trace_needs_two_of_its_iterations(scenes, arguments):
    done = run("memreport", "diff", scenes["teacher"].trace, *arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "iteration" in done.stderr


def check(scenes, name, *arguments):
    return run("memreport", "check", scenes[name].trace, *arguments, check=False)


def test_max_peak_is_exact_to_the_byte(scenes):
    peak = scenes["teacher"].truth["peak_allocated"]
    assert check(scenes, "teacher", "--max-peak", peak).returncode == 0
    assert check(scenes, "teacher", "--max-peak", peak - 1).returncode == 1
    assert check(scenes, "teacher", "--max-peak", peak - 1, "--format", "json").returncode == 1


def test_a_baseline_allows_its_tolerance_and_says_what_grew(scenes):
    against = ["--baseline", scenes["checkpoint_left_mended"].trace, "--tolerance"]
    percent = 100 * saved(scenes, "checkpoint_left") / scenes["checkpoint_left_mended"].truth["peak_allocated"]
    assert check(scenes, "checkpoint_left", *against, f"{percent + 0.1}%").returncode == 0
    assert check(scenes, "checkpoint_left", *against, f"{saved(scenes, 'checkpoint_left')}B").returncode == 0
    done = check(scenes, "checkpoint_left", *against, f"{percent - 0.1}%")
    assert done.returncode == 1
    assert f"advice.py:{scenes['checkpoint_left'].truth['line']}" in done.stdout


def test_a_budget_file_holds_each_module_that_a_pattern_names(scenes, tmp_path):
    budget = tmp_path / "budget.yaml"
    weights = 4 * (1024 * 4096 + 4096)  # of each `up`, in float32; its gradient and Adam's state make four times that
    budget.write_text(f"max_peak: 2GiB\nmodules:\n  layers.*.up: {4 * weights - 1}\n  Net.head: {{peak_owned: 1GiB}}\n")
    done = check(scenes, "adam_temporaries", "--budget", budget)
    assert done.returncode == 1
    assert done.stdout.startswith("Failed 8 of 10 checks.")
    assert "Net.layers.7.up" in done.stdout
    budget.write_text(f"modules:\n  layers.*.up: {4 * weights}\n")
    assert check(scenes, "adam_temporaries", "--budget", budget).returncode == 0
    budget.write_text("modules:\n  Linear: 1GiB\n")  # a class, as for `whatif --layers`
    assert check(scenes, "adam_temporaries", "--budget", budget).stdout.startswith(f"Passed {2 * 8 + 1} checks.")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("max_peek: 1GiB", "budget.yaml:1: unknown key 'max_peek'"),
        ("modules:\n  layer.0: 1GiB", "no such module"),
        ("modules:\n  head: lots", "budget.yaml:2"),
        ("modules:\n  head:", "head has no budget"),
        ("baseline: old.zst\ntolerance: 2", "budget.yaml:2: the tolerance"),
        ("baseline: old.zst", "old.zst"),
        ("", "nothing to check"),
    ],
)
def test_a_bad_budget_is_bad_input_and_never_a_pass(scenes, tmp_path, text, complaint):
    (tmp_path / "budget.yaml").write_text(text)
    done = check(scenes, "teacher", "--budget", tmp_path / "budget.yaml")
    assert done.returncode == 2
    assert complaint in done.stderr
