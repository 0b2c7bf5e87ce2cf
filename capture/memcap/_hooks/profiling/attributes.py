"""Keeps what the memory hooks set on modules. Left there, it would be saved, copied and scripted with the model."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from memcap import _agent
from memcap._hooks.profiling import builtin

_HANDLE = "mem_info_handle"  # hooks that were written for finetuning-scheduler call it
_BUILT_IN = [f"{kind}_{name}" for kind in ("rss", "npp") for name in ("pre_forward", "post_forward", "diff")]


class Attributes:
    def __init__(self, saved_names: Iterable[str]) -> None:
        self._names = frozenset([_HANDLE, *_BUILT_IN, *saved_names])
        self._kept: dict[int, tuple[weakref.ref[torch.nn.Module], dict[str, Any]]] = {}  # by id(module)

    def _values(self, module: torch.nn.Module) -> dict[str, Any]:
        key = id(module)
        if key not in self._kept:
            reference = weakref.ref(module, _agent.unseen(lambda _: self._kept.pop(key, None)))
            self._kept[key] = reference, {_HANDLE: builtin.process_memory}
        return self._kept[key][1]

    @contextlib.contextmanager
    def lent(self, modules: Iterable[torch.nn.Module]) -> Iterator[None]:
        """Inside, the modules have their attributes. One that the program itself has set stays the program's."""
        loans = [(vars(module), self._values(module), self._names.difference(vars(module))) for module in modules]
        try:
            for attributes, values, ours in loans:
                attributes.update((name, values.pop(name)) for name in ours.intersection(values))
            yield
        finally:
            for attributes, values, ours in loans:
                values.update((name, attributes.pop(name)) for name in ours.intersection(attributes))
