"""What a script needs for a configuration: see docs/configuration.md. Importing this imports no PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from memcap._core import profilable

Function = TypeVar("Function", bound=Callable[..., Any])


def memprofilable(function: Function) -> Function:
    """Let a configuration's `collect_funcs` choose this function or method, by its name."""
    if isinstance(function, (staticmethod, classmethod)):
        return cast(Function, type(function)(memprofilable(function.__func__)))
    if not callable(function):
        raise TypeError("write @memcap.memprofilable above a function, with no arguments")
    return cast(Function, profilable.wrap(function, getattr(function, "__name__", type(function).__name__)))
