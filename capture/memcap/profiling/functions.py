"""The functions that can be profiled: those that are marked, and frameworks' steps, which are found by name."""

from __future__ import annotations

import builtins
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from memcap._core import overlays
from memcap.profiling import current

Function = TypeVar("Function", bound=Callable[..., Any])

_LIGHTNING_STEPS = ("training_step", "validation_step", "test_step", "predict_step")

# The module, its class, the class's steps, and whether the class itself does any work in them.
FRAMEWORKS = (
    ("lightning.pytorch.core.module", "LightningModule", _LIGHTNING_STEPS, False),
    ("pytorch_lightning.core.module", "LightningModule", _LIGHTNING_STEPS, False),
    ("transformers.trainer", "Trainer", ("training_step",), True),
)

wrappers: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
_watched: weakref.WeakSet[type] = weakref.WeakSet()


def memprofilable(function: Function) -> Function:
    """Let a configuration's `collect_funcs` choose this function or method, by its name."""
    if isinstance(function, (staticmethod, classmethod)):
        return cast(Function, type(function)(memprofilable(function.__func__)))
    if not callable(function):
        raise TypeError("write @memcap.memprofilable above a function, with no arguments")
    return cast(Function, _wrap(function, getattr(function, "__name__", type(function).__name__)))


def _wrap(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    # cloudpickle and dill may copy this for a Python that has no memcap, so its one global is `sys`.
    def template(*args: Any, **kwargs: Any) -> Any:
        session = getattr(sys.modules.get("memcap.profiling.current"), "session", None)
        if session is None or sys.modules["torch"].compiler.is_compiling():
            return function(*args, **kwargs)
        call = session.begin(name, args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        failed = True
        try:
            result = function(*args, **kwargs)
            failed = False
            return result
        finally:
            call.session.end(call, failed)

    # torch.compile counts recompilations by code object, so each function needs its own.
    code = template.__code__.replace(co_name=name)
    wrapper = functools.wraps(function)(
        types.FunctionType(code, {"sys": sys, "__builtins__": builtins}, closure=template.__closure__)
    )
    wrappers.add(wrapper)
    if current.session is not None:
        current.session.keep_eager(wrapper)
    return wrapper


def _wrap_steps(owner: type, names: Iterable[str], idle: type | None) -> None:
    for name in names:
        definer = next((base for base in owner.__mro__ if name in vars(base)), None)
        if definer is None or definer is idle:
            continue
        step = vars(definer)[name]
        if isinstance(step, types.FunctionType) and step not in wrappers:
            wrapper = _wrap(step, name)
            # Lightning reads a step's signature through only one layer of decoration.
            cast(Any, wrapper).__wrapped__ = getattr(step, "__wrapped__", step)
            # A pickler writes a bound method by name only if the class gives the same function.
            is_importable = definer.__module__ != "__main__" and "<locals>" not in definer.__qualname__
            overlays.cover(definer, name, wrapper, on_class=is_importable)


def watch_class(base: type, names: Iterable[str], base_works: bool) -> None:
    """Make these methods profilable in every subclass of `base`, present and future."""
    idle = None if base_works else base
    waiting = [base]
    while waiting:
        owner = waiting.pop()
        _wrap_steps(owner, names, idle)
        waiting += owner.__subclasses__()
    if base in _watched:
        return
    _watched.add(base)
    own = vars(base).get("__init_subclass__")

    def on_subclass(owner: type, /, **options: Any) -> None:
        inherited = own.__get__(None, owner) if own else cast(Any, super(base, owner)).__init_subclass__
        inherited(**options)
        if current.session is not None:
            _wrap_steps(owner, names, idle)

    cast(Any, base).__init_subclass__ = classmethod(on_subclass)
