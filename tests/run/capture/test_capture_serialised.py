"""Nothing of memcap's reaches what a program pickles, copies, packages or inspects, with a configuration or without."""

import json

import pytest
import yaml

from support import PYTHON, SCRIPTS, run

SCRIPT = SCRIPTS / "capture" / "serialised.py"
SAME_ORDER = {"PYTHONHASHSEED": 0}
CONFIG = """
schedule: {warmup_iters: 0, max_iter: 0}
memory_hooks: {post_forward_hooks: [memcap.profiling.builtin.post_forward, hooks.note]}
save_hook_attrs: [npp_diff, has_memory]
"""


def printed(done):
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return printed(run(PYTHON, SCRIPT, "save", cwd=tmp_path_factory.mktemp("plain"), env=SAME_ORDER))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "profile.yaml").write_text(CONFIG)
    (folder / "hooks.py").write_text("def note(module, *_): module.has_memory = module.mem_info_handle().rss > 0")
    done = run("memcap", "-q", "-c", "profile.yaml", PYTHON, SCRIPT, "save", cwd=folder, env=SAME_ORDER)
    done.folder = folder
    done.files = [path for path in folder.iterdir() if path.suffix in (".pickle", ".pt", ".package")]
    return done


def test_the_hooks_were_at_work(recorded):
    entries = yaml.safe_load((recorded.folder / "rank_0_memory_stats.yaml").read_text())
    ends = [entry for key, entry in entries.items() if key.endswith(".end")]
    assert [(entry["has_memory"], entry["npp_diff"] > 0) for entry in ends[:-1]] == [(True, True)] * 3
    assert ends[-1]["npp_diff"] == 0  # the compiled step counts, but its modules get no attributes
    assert "memcap:" not in recorded.stderr


def test_every_file_loads_and_trains_where_memcap_cannot_be_imported(recorded):
    trained = printed(run(PYTHON, SCRIPT, "load", cwd=recorded.folder))
    assert trained == {path.name: True for path in recorded.files}


def test_no_file_holds_a_name_of_memcaps(recorded):
    names = b"memcap", b"npp_", b"rss_", b"has_memory", b"mem_info_handle"
    for path in recorded.files:
        content = path.read_bytes().replace(bytes(SCRIPTS.parents[1]), b"")
        assert [name for name in names if name in content] == [], path.name


def test_no_class_or_function_of_a_library_takes_its_hooks_into_a_pickle(recorded):
    hooked = printed(recorded)["hooked"]
    assert {"Optimizer", "GradScaler", "DistributedDataParallel", "FSDPParamGroup", "_PipelineSchedule"} <= set(hooked)
    assert [name for name, is_copied in hooked.items() if is_copied] == []


def test_the_bytes_are_those_of_a_plain_run(plain, recorded):
    digests = printed(recorded)["digests"]
    different = {name for name in plain["digests"] if digests[name] != plain["digests"][name]}
    # cloudpickle writes a framework's profiled step as copy.copy(step), which takes a few bytes more.
    assert different == {"lightning.cloudpickle", "trainer.cloudpickle"}


def test_inspection_finds_what_it_does_in_a_plain_run(plain, recorded):
    assert printed(recorded)["inspected"] == plain["inspected"]


@pytest.mark.parametrize("pickler", ["cloudpickle", "dill"])
def test_a_function_that_is_marked_memprofilable_runs_without_memcap(tmp_path, pickler):
    save = f"import {pickler}, memcap; {pickler}.dump(memcap.memprofilable(lambda x: x + 1), open('saved', 'wb'))"
    run(PYTHON, "-c", save, cwd=tmp_path)
    load = f"import {pickler}, sys; sys.modules['memcap'] = None; print({pickler}.load(open('saved', 'rb'))(1))"
    assert run(PYTHON, "-c", load, cwd=tmp_path).stdout == "2\n"
