"""The configuration as memcap resolved it, and the way there from a mapping. formats/config holds the keys."""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from memcap._hooks.profiling import builtin, preflight

Hook = Callable[..., Any]

_KEPT = "memcap.given.callable_"
_KINDS = ("cpu", "cuda", "cuda_allocator_history", "fsdp")

_callables: dict[str, Hook] = {}


def _path_of(hook: Hook) -> str:
    module = getattr(hook, "__module__", None)
    if module in ("fts_examples.profiling.npp_hooks", builtin.__name__):
        return f"{module}.{hook.__name__}".replace(builtin.__name__, "memcap.profiling.builtin")
    path = f"{_KEPT}{id(hook)}"
    _callables[path] = hook
    return path


def _plain(value: Any, key: str = "") -> Any:
    if dataclasses.is_dataclass(value) and not callable(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(name): _plain(item, str(name)) for name, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(item, key) for item in value]
    if callable(value):
        is_hook = key.endswith(("_hooks", "saved_tensors_funcs"))
        return _path_of(value) if is_hook else getattr(value, "__name__", str(value))
    return value if value is None or isinstance(value, (bool, int, float)) else str(value)


def as_option(config: object) -> str:
    """The value for memcap's -c."""
    if isinstance(config, (str, bytes, os.PathLike)):
        return os.fsdecode(config)
    plain = _plain(config)
    if not isinstance(plain, dict):
        raise TypeError(f"config must be a dict or the path of a YAML file, not {type(config).__name__}")
    return json.dumps(plain, ensure_ascii=False)


def _import(name: str) -> Any:
    """The script itself is already running as __main__, and must not run again under its file's name."""
    main = sys.modules.get("__main__")
    if name not in sys.modules and (spec := importlib.util.find_spec(name)) and spec.origin:
        script = getattr(main, "__file__", None)
        if script and os.path.realpath(script) == os.path.realpath(spec.origin):
            return main
    return importlib.import_module(name)


def _find(path: str) -> Any:
    parts = path.split(".")
    found = _import(parts[0])
    for index, part in enumerate(parts[1:], 2):
        if hasattr(found, part):
            found = getattr(found, part)
        elif hasattr(found, "__path__") and importlib.util.find_spec(".".join(parts[:index])):
            found = _import(".".join(parts[:index]))
        else:
            raise ImportError(preflight.lacks(".".join(parts[: index - 1]), part, dir(found)))
    return found


class Settings:
    def __init__(self, text: str) -> None:
        self._values: dict[str, Any] = json.loads(text)
        self._places: dict[str, str] = self._values.pop("places")
        self._folders = preflight.extra_folders(self._places)
        self.functions = {
            kind: frozenset(self["collect_funcs.default"] + self[f"collect_funcs.{kind}"]) for kind in _KINDS
        }

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def was_given(self, key: str) -> bool:
        return key in self._places

    def facts(self) -> dict[str, str]:
        texts = {}
        for key, value in self._values.items():
            text = ",".join(value) if isinstance(value, list) else value
            if text not in (None, ""):
                texts[f"config.{key}"] = text if isinstance(text, str) else json.dumps(text)
        return texts

    def import_hook(self, path: str) -> Hook:
        """Raises ValueError, which says where the hook was named."""
        if path in _callables:
            return _callables[path]
        added = [folder for folder in self._folders if folder not in sys.path]
        sys.path += added
        try:
            hook: Hook = _find(path)
            if not callable(hook):
                raise TypeError(f"it is of type {type(hook).__name__}, and cannot be called")
            return hook
        except (Exception, SystemExit) as error:
            raise ValueError(preflight.complaint(self._places, path, str(error))) from error
        finally:
            sys.path[:] = [folder for folder in sys.path if folder not in added]
