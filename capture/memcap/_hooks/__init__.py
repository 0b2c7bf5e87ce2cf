"""The list of hooks. Importing it imports no PyTorch. A hook that fails is named, and the others go on.

Each is a module with three functions. install() runs once in a process, when PyTorch has been imported. begin() runs
at the start of each recording, whose ids are its own, and end() at its end.
"""

import atexit
import gc
import importlib
from types import ModuleType

from memcap import _agent
from memcap._core import guard, instrument, state

# In the order in which they run, and each with what the trace lacks if it fails.
_HOOKS = {
    "processes": "versions, ranks and children",
    "cuda": "CUDA tensors",
    "tree": "modules",
    "distributed": "distributed training's events",
    "training": "backward passes and optimizers",
    "tensors": "CPU tensors",
    "profiling": "profiled functions",
}

_loaded: dict[ModuleType, str] = {}


def begin() -> None:
    if not _agent.is_recording():
        return
    if not _loaded:
        guard.install()
        _agent.unseen(_install)()
    _agent.unseen(_begin)()


def end() -> None:
    for hook in _loaded:
        _agent.unseen(hook.end)()


def _install() -> None:
    atexit.register(_at_exit)
    gc.callbacks.append(_agent.note_collection)
    for name, what in _HOOKS.items():
        with guard.placing(what):
            hook = importlib.import_module(f"{__name__}.{name}")
            _loaded[hook] = what
            hook.install()


def _begin() -> None:
    for hook, what in _loaded.items():
        with guard.placing(what):
            hook.begin()


def _at_exit() -> None:
    """What is live at the end is what the script held, so the interpreter's clean-up is left out."""
    _agent.unseen(state.note_uncaught)()
    end()
    if _agent.is_recording():
        gc.callbacks[:] = [
            _agent.note_last_collection if callback is _agent.note_collection else callback for callback in gc.callbacks
        ]
    _agent.stop(False)
    instrument.remove_all()
