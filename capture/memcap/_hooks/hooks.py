"""Places the hooks once PyTorch is there, and checks them. Each part that fails is named, and the others go on."""

import atexit
import contextlib
import gc
import importlib.util
import os
import sys

import torch

from memcap import _agent, attach, marks
from memcap._core import guard, instrument
from memcap._hooks import cuda, existing, processes, training, tree

_MARKS = {"step": _agent.EVENT_USER_STEP, "begin": _agent.EVENT_SPAN_BEGIN, "end": _agent.EVENT_SPAN_END}
_installed = False


def begin() -> None:
    """At the start of each recording."""
    global _installed
    if not _agent.is_recording():
        return
    if not _installed:
        _installed = True
        _install_guard()
        _agent.unseen(_install)()
    _agent.unseen(_describe)()
    _install_feature("memcap._hooks.distributed", "distributed training's events")
    if os.environ.get("MEMCAP_CONFIG"):
        _install_feature("memcap.profiling", "profiled functions")


def end() -> None:
    """At its end: a model that never ran still gets its name and roles."""
    _agent.unseen(tree.refresh)()
    _agent.unseen(cuda.check_variables)()
    _agent.unseen(training.record_trained)()


def _install_guard() -> None:
    marks.is_compiling = getattr(torch.compiler, "is_compiling", bool)
    marks.note = _agent.unseen(_note_mark)
    dynamo = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    _agent.install_guard(getattr(dynamo, "set_eval_frame", None), guard.judge)


def _install() -> None:
    atexit.register(_at_exit)
    gc.callbacks.append(_agent.note_collection)
    with guard.placing("roles and modules' inputs"):
        _calibrate()
    with contextlib.suppress(Exception):  # without it, the same facts are only slower to read
        _calibrate_autograd()
    _agent.install_cpu(training.record_after_failure)
    _check_cpu_hook()
    with guard.placing("CUDA tensors"):
        cuda.install()
    with guard.placing("modules"):
        tree.install()
    training.install()
    processes.install()


def _describe() -> None:
    tree.forget()
    training.forget()
    with guard.placing("versions, rank and settings"):
        processes.describe()
        cuda.describe()
    with guard.placing("tensors from before the recording"):
        existing.record()


def _install_feature(package: str, what: str) -> None:
    with guard.placing(what):
        if importlib.util.find_spec(package):
            importlib.import_module(package).install()


def _calibrate() -> None:
    """Runs before the allocator is hooked, so that the sample is in no trace."""
    with torch._C._DisableTorchDispatch():
        sample = torch.empty(977, dtype=torch.uint8, device="cpu")[313:]
        strided = torch.empty_strided((3, 5), (7, 1), dtype=torch.bfloat16, device="cpu")
    storage = sample.untyped_storage()
    figures = sample._cdata, storage._cdata, storage.data_ptr(), storage.nbytes(), 313, sample.numel()
    if not _agent.calibrate(torch._C.TensorBase, sample, *figures):
        raise RuntimeError(f"PyTorch {torch.__version__} lays out its tensors in a way that this memcap does not know")
    _agent.install_saves(strided)  # only predictions need it, and they say when it is missing


def _calibrate_autograd() -> bool:
    with torch._C._DisableTorchDispatch(), torch.inference_mode(False), torch.enable_grad():
        bare = torch.empty(0, dtype=torch.float64, device="cpu")
        leaf = torch.nn.Parameter(torch.empty_like(bare))
        leaf.grad = bare
        result = leaf.view(0)
    return _agent.calibrate_autograd(bare, leaf, result, result.grad_fn)


def _check_cpu_hook() -> None:
    if not _agent.cpu_hook_works(lambda: torch.UntypedStorage(1, device="cpu")):
        _agent.warn(
            "inexact.cpu",
            f"CPU tensors are not recorded: PyTorch {torch.__version__}'s allocator is silent",
        )


def _note_mark(kind: str, name: str) -> None:
    if attach.wake():
        _agent.emit(_MARKS[kind], values=(_agent.string(str(name)),), stack=kind == "begin")
        if kind == "step":
            training.count_iteration()


def _at_exit() -> None:
    """What is live at the end is what the script held, so the interpreter's clean-up is left out."""
    _agent.unseen(processes.note_exception)(getattr(sys, "last_value", None))
    end()
    if _agent.is_recording():
        gc.callbacks[:] = [
            _agent.note_last_collection if callback is _agent.note_collection else callback for callback in gc.callbacks
        ]
    _agent.stop(False)
    instrument.remove_all()
