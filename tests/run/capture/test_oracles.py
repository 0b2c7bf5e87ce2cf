"""Our figures against PyTorch's own. The CUDA ones come from the stand-in runtime."""

import pytest

from support import MIB, only

RUNS = [("llama", "cuda"), ("llama", "cpu"), ("gpt2", "cpu"), ("resnet", "cpu")]
TOKENS = 4 * 128 * 8  # the batch, which MemTracker is not shown
ROLES = ["parameter", "gradient", "optimizer"]


@pytest.fixture(params=RUNS, ids="-".join)
def trained(request, record):
    model, device = request.param
    return record("train.py", model, device, no_gpu=device == "cuda"), "cuda:0" if device == "cuda" else "cpu"


def test_the_peak_is_pytorchs_to_the_byte(trained):
    recording, device = trained
    row = only(recording.report("summary")["devices"], device=device)
    assert row["exact"]
    for name in recording.truth.keys() & row.keys():
        assert row[name] == recording.truth[name], name
    assert row["peak_allocated"] == recording.truth["peak_allocated"]


def test_two_streams_have_pytorchs_peaks_to_the_byte(record):
    recording = record("two_streams.py", no_gpu=True, env={"NO_GPU_LAG": 3})
    row = only(recording.report("summary")["devices"], device="cuda:0")
    assert {name: row[name] for name in recording.truth} == recording.truth
    assert row["exact"]


def test_each_module_holds_the_bytes_of_its_real_tensors(trained):
    recording, device = trained
    rows = recording.report("modules", "--depth", "all", "--at", "end", "--device", device)["modules"]
    assert len(rows) > len(recording.truth["sizes"])
    for row in rows:
        path = f"{row['module']}."
        held = [
            own
            for name, own in recording.truth["sizes"].items()
            if f"{recording.truth['root']}.{name}.".startswith(path)
        ]
        for role in ROLES:
            sizes = [size for own in held for size in own[role]]
            # A block is a multiple of 512 bytes, and one of over 1 MiB may keep a remainder of up to 1 MiB.
            least = sum(size if device == "cpu" else -(-size // 512) * 512 for size in sizes)
            spare = 0 if device == "cpu" else MIB * sum(size > MIB for size in sizes)
            assert least <= row[role] <= least + spare, (row["module"], role)


def test_all_of_the_peak_has_a_category(trained):
    recording, device = trained
    rows = recording.report("summary", "--device", device)["categories"]
    assert sum(row["at_peak"] for row in rows) == recording.truth["peak_allocated"]
    assert only(rows, category="other")["at_peak"] == 0


def test_the_top_rows_sum_to_the_peak_and_categories_to_each_row(trained):
    recording, device = trained
    rows = recording.report("modules", "--depth", "all", "--device", device)["modules"]
    categories = [row["category"] for row in recording.report("summary", "--device", device)["categories"]]
    assert sum(row["at_peak"] for row in rows if row["depth"] == 1) == recording.truth["peak_allocated"]
    for row in rows:
        assert sum(row[category] for category in categories) == row["at_peak"] <= row["peak_owned"]


def test_blocks_born_in_backward_have_a_module_and_a_line(trained):
    recording, device = trained
    rows = recording.report("live", "--at", "end", "--by", "block", "--device", device)["live"]
    gradients = [row for row in rows if row["category"] == "gradient"]
    assert len(gradients) == sum(len(own["gradient"]) for own in recording.truth["sizes"].values())
    for row in gradients:
        assert row["module"].startswith(recording.truth["root"])
        assert row["file"].endswith("train.py")


@pytest.mark.slow
def test_states_agree_with_mem_tracker(record):
    recording = record("mem_tracker.py", "cpu")
    rows = recording.report("states", "--iteration", 2, "--depth", "all")["states"]
    root = "LlamaForCausalLM"
    theirs, ours = recording.truth[root]["POST_FW"], only(rows, module=root, state="post_forward")
    assert ours["activation"] == theirs["ACT"]
    assert (ours["parameter"], ours["buffer"], ours["optimizer"]) == (theirs["PARAM"], theirs["BUFFER"], theirs["OPT"])
    for module in [root, f"{root}.model.layers.0", f"{root}.model.layers.2.mlp"]:
        for state, name in [("pre_forward", "PRE_FW"), ("post_forward", "POST_FW"), ("pre_backward", "PRE_BW")]:
            total = only(rows, module=module, state=state)["total"]
            assert total == recording.truth[module][name]["Total"] + TOKENS, (module, state)
