"""A user's hook must not end the run."""

from __future__ import annotations

from typing import Any

from memcap._core import guard
from memcap._hooks.profiling import builtin, records
from memcap._hooks.profiling.settings import Hook

FAILED = object()


class GuardedHook:
    """Gives FAILED, and one warning, from the first time that the hook raises."""

    def __init__(self, function: Hook) -> None:
        self.function = function
        self.is_built_in = getattr(function, "__module__", None) == builtin.__name__
        self._broken = False

    def __call__(self, *args: Any) -> Any:
        if self._broken:
            return FAILED
        try:
            return self.function(*args)
        except Exception as error:
            if guard.judge(error, False):
                raise
            self._broken = True
            name = getattr(self.function, "__qualname__", type(self.function).__name__)
            records.warn(f"the hook {name} raised {records.describe(error)}; it is not called again")
            return FAILED
