"""Frameworks' steps, which can be profiled with no decorator."""

import types
import weakref
from collections.abc import Iterable
from typing import Any, cast

from memcap._core import current, overlays, profilable

_LIGHTNING_STEPS = ("training_step", "validation_step", "test_step", "predict_step")

# The module, its class, the class's steps, and whether the class itself does any work in them.
FRAMEWORKS = (
    ("lightning.pytorch.core.module", "LightningModule", _LIGHTNING_STEPS, False),
    ("pytorch_lightning.core.module", "LightningModule", _LIGHTNING_STEPS, False),
    ("transformers.trainer", "Trainer", ("training_step",), True),
)

_watched: weakref.WeakSet[type] = weakref.WeakSet()


def _wrap_steps(owner: type, names: Iterable[str], idle: type | None) -> None:
    for name in names:
        definer = next((base for base in owner.__mro__ if name in vars(base)), None)
        if definer is None or definer is idle:
            continue
        step = vars(definer)[name]
        if isinstance(step, types.FunctionType) and step not in profilable.wrappers:
            wrapper = profilable.wrap(step, name)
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
