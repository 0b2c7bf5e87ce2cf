"""Runs code when a module has been imported, without importing it."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_waiting: "dict[str, list[Callable[[ModuleType], object]]]" = {}


def when_imported(name: str, callback: "Callable[[ModuleType], object]") -> None:
    """Call `callback(module)` now if the module is there, and otherwise once its import has finished.

    If the callback fails, that is a warning, and the import succeeds.
    """
    module = sys.modules.get(name)
    if module is not None:
        _call(callback, module)
        return
    _waiting.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _call(callback: "Callable[[ModuleType], object]", module: "ModuleType") -> None:
    try:
        callback(module)
    except Exception as error:
        from memcap._core import guard

        if guard.judge(error, True):
            raise


class _Finder:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name not in _waiting or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                _watch(spec)
                return spec
        return None


def _watch(spec: "Any") -> None:
    """Learn when the import ends. Wrapping its loader would put our frame in the tracebacks of the import.

    The import system sets `_initializing` around running the module, and drops a module that failed from sys.modules.
    """
    plain: Any = type(spec)

    def set_attribute(self: "Any", attribute: str, value: object) -> None:
        plain.__setattr__(self, attribute, value)
        if attribute != "_initializing" or value:
            return
        self.__class__ = plain
        module = sys.modules.get(self.name)
        if module is not None:
            for callback in _waiting.pop(self.name, ()):
                _call(callback, module)

    spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute})


_finder = _Finder()
