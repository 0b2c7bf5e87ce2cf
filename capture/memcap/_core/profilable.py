"""The wrapper that lets a configuration profile a function."""

import builtins
import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from memcap._core import current

wrappers: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()


def wrap(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    # cloudpickle and dill may copy this for a Python that has no memcap, so its one global is `sys`.
    def template(*args: Any, **kwargs: Any) -> Any:
        session = getattr(sys.modules.get("memcap._core.current"), "session", None)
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
