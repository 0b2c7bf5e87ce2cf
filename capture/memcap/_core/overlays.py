"""Hooks a method of a class that cloudpickle or dill may copy whole, so that they still copy only what it had."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from memcap._core.imports import when_imported

_originals: weakref.WeakKeyDictionary[FunctionType, FunctionType] = weakref.WeakKeyDictionary()  # by their twins


class _Overlay:
    """Lies in the class in the method's place. What it hands out are plain functions, which every tool understands."""

    def __init__(self, method: FunctionType, replacement: Callable[..., Any], on_class: bool) -> None:
        self.method, self.replacement, self.on_class = method, replacement, on_class

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self.replacement if self.on_class else self.method
        return self.replacement.__get__(instance, owner)  # Dynamo cannot trace MethodType()

    def __reduce__(self) -> Any:
        return copy.copy, (self.method,)  # the copy of a function is that function


def cover(owner: type, name: str, replacement: Callable[..., Any], *, on_class: bool) -> None:
    """Instances call `replacement` for the function `owner.name`. With `on_class`, `owner.name` gives it too."""
    _prepare_dill()
    setattr(owner, name, _Overlay(vars(owner)[name], replacement, on_class))


def twin(function: FunctionType) -> FunctionType:
    """An equal function, whose code may be changed. dill writes the original in its place."""
    made = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(made, function)
    del vars(made)["__wrapped__"]
    _originals[made] = function
    return made


@functools.cache
def _prepare_dill() -> None:
    """dill can write the method with no call around it, and so the very bytes of a plain run."""

    def register(dill: ModuleType) -> None:
        save_function = dill.Pickler.dispatch[FunctionType]

        @functools.wraps(save_function)  # dill.extend(False) knows its own entries by their module
        def save_original(pickler: Any, function: FunctionType) -> None:
            if function in _originals:
                pickler.save(_originals[function])
            else:
                save_function(pickler, function)

        dill.Pickler.dispatch[FunctionType] = save_original
        dill.Pickler.dispatch[_Overlay] = lambda pickler, overlay: pickler.save(overlay.method)

    when_imported("dill._dill", register)
