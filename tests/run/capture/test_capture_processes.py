"""Getting into a process, its children, and its end."""

import re
import shutil
import sysconfig

import pytest

from support import MIB, PYTHON, only, run

CHILD_BYTES = 16 * MIB


@pytest.fixture(scope="module")
def family(record):
    recording = record("capture/family.py", check=False)
    assert recording.status == 7, recording.stderr
    return recording


def test_children_that_do_not_train_write_nothing_to_their_parents_trace(family):
    summary = family.report("summary")
    assert max(row["peak_allocated"] for row in summary["devices"]) < CHILD_BYTES
    assert not {family.truth["forked_worker"], family.truth["helper"]} & {row["pid"] for row in summary["processes"]}
    assert "memcap:" not in family.stderr


def test_a_forked_child_that_trains_has_its_own_recording_and_its_parent_tells_how_it_ended(family):
    processes = family.report("summary")["processes"]
    killed, failed = (only(processes, pid=family.truth[name]) for name in ("killed", "failed"))
    assert (killed["ended"], killed["last_iteration"]) == ("signal 9", 2)
    assert (failed["ended"], failed["exception"]) == ("exit 1", "KeyError")


def test_a_process_that_replaces_itself_keeps_what_it_had_recorded(family):
    assert only(family.report("summary")["processes"], pid=family.truth["parent"])["events"] > 0


@pytest.mark.slow
def test_a_long_run_stays_flat_and_ends_with_the_users_own_traceback(record):
    recording = record("capture/long_run.py", check=False)
    assert recording.status == 1
    assert recording.truth["late"] - recording.truth["early"] < MIB
    files = re.findall(r'File "(.*)", line', recording.stderr)
    assert files[0].endswith("long_run.py")
    assert all("/torch/" in file for file in files[1:])
    summary = recording.report("summary")
    process = only(summary["processes"])
    assert (process["iterations"], process["exception"], process["lost_events"]) == (6000, "RuntimeError", 0)
    assert len(recording.report("modules", "--depth", "1")["modules"]) < 15


def test_the_users_own_sitecustomize_still_runs_and_sys_path_is_as_it_was(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("theirs = True")
    code = "import sys, sitecustomize; print(sitecustomize.theirs, 'torch' in sys.modules, sys.path)"
    options = {"env": {"PYTHONPATH": tmp_path}, "cwd": tmp_path}
    recorded = run("memcap", "--", PYTHON, "-c", code, **options).stdout
    assert recorded.startswith("True False")
    assert recorded == run(PYTHON, "-c", code, **options).stdout


def test_under_another_python_the_program_runs_and_the_message_says_what_to_do(tmp_path):
    package = shutil.copytree(f"{sysconfig.get_path('platlib')}/memcap", tmp_path / "memcap")
    next(package.glob("_agent.*.so")).rename(package / "_agent.cpython-39-x86_64-linux-gnu.so")
    (tmp_path / "torch.py").write_text("print('trained')")
    env = {"PYTHONPATH": package / "_boot", "MEMCAP_SESSION": "unused"}
    done = run(PYTHON, "-c", "import torch", env=env, cwd=tmp_path)
    assert done.stdout == "trained\n"
    assert re.fullmatch(r"memcap: not recording .*: this memcap was not built for Python 3\.\d+; .*\n", done.stderr)
    assert run(PYTHON, "-c", "pass", env=env, cwd=tmp_path).stderr == ""


def test_on_a_release_that_lacks_a_hook_the_rest_is_recorded_and_the_gap_is_named(tmp_path):
    code = (
        "import torch, memcap\n"
        "del torch.nn.Module._wrapped_call_impl\n"
        "with memcap.record('trace.zst', quiet=True): torch.nn.ReLU()(torch.empty(1 << 20, dtype=torch.uint8))"
    )
    assert "memcap: modules are not recorded" in run(PYTHON, "-c", code, cwd=tmp_path).stderr
    done = run("memreport", tmp_path / "trace.zst")
    assert "modules are not recorded" in done.stdout + done.stderr
    assert "2.0 MiB" in done.stdout


def test_marks_do_nothing_and_import_nothing_without_a_recording():
    code = (
        "import memcap, sys\nwith memcap.span('a'): memcap.step()\nprint({'torch', 'memcap._agent'} & {*sys.modules})"
    )
    assert run(PYTHON, "-c", code).stdout == "set()\n"


def test_a_python_that_never_imports_torch_loads_no_hook_and_not_the_extension(tmp_path):
    code = "import sys; print(*sorted(name for name in sys.modules if name.startswith('memcap.')))"
    loaded = run("memcap", PYTHON, "-c", code, cwd=tmp_path).stdout.split()
    assert loaded == ["memcap._core", "memcap._core.current", "memcap._core.imports", "memcap.marks"]
