"""Hooks a method of a class that cloudpickle or dill may copy whole, so that they still copy only what it had."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from memcap import marks
from memcap.imports import when_imported


class _Overlay(functools.partial[Any]):
    """Lies in the class in the method's place. A partial, since calling one adds no frame."""

    method: FunctionType
    unbound: Callable[..., Any]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self.unbound
        return MethodType(self.method if marks.is_compiling() else self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.method, name)

    def __reduce__(self) -> Any:
        return copy.copy, (self.method,)  # the copy of a function is that function


def cover(owner: type, name: str, replacement: Callable[..., Any], *, on_class: bool = False) -> None:
    """Instances call `replacement` for the function `owner.name`. With `on_class`, so does `owner.name(instance)`."""
    _prepare_dill()
    method, overlay = vars(owner)[name], _Overlay(replacement)
    vars(overlay).update(method=method, unbound=replacement if on_class else method)
    # Lightning reads a step's signature through only one layer of decoration.
    inner = getattr(method, "__wrapped__", method)
    vars(overlay).update(__wrapped__=inner, __doc__=method.__doc__, __module__=method.__module__)
    setattr(owner, name, overlay)


def twin(function: FunctionType) -> FunctionType:
    """An equal function, whose code may be changed."""
    made = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(made, function)
    del vars(made)["__wrapped__"]
    return made


@functools.cache
def _prepare_dill() -> None:
    """dill can write the method with no call around it, and so the very bytes of a plain run."""

    def register(dill: ModuleType) -> None:
        dill.Pickler.dispatch[_Overlay] = lambda pickler, overlay: pickler.save(overlay.method)

    when_imported("dill._dill", register)
