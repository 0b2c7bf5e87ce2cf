"""Notices an optimizer step that Dynamo compiled whole, and that so ran none of our hooks.

Nothing may be added to a graph. But such a step changes tensors in place, which PyTorch counts. So it is a compiled
call that ends with a change to an optimizer that Dynamo has traced, since the last backward pass and with no step seen.
"""

import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.optim import Optimizer

from memcap import _agent
from memcap._core import current, guard, instrument
from memcap._core.imports import when_imported

# Both by id(optimizer).
_traced: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()
_unchanged: dict[int, list[int]] = {}


def install(stepped: Callable[[Optimizer], None]) -> None:
    def met(_: object, optimizer: Optimizer, *rest: object) -> None:
        _watch_calls(stepped)
        _traced[id(optimizer)] = optimizer
        _unchanged[id(optimizer)] = _versions(optimizer)

    def watch_dynamo(module: ModuleType) -> None:
        with guard.placing("optimizer steps that are compiled whole"):
            instrument.insert(module.OptimizerVariable.__init__, _agent.hook(met, None), in_compiler=True)

    when_imported("torch._dynamo.variables.optimizer", watch_dynamo)


def expect() -> None:
    """A backward pass has ended."""
    if _traced:
        _unchanged.update((key, _versions(optimizer)) for key, optimizer in _traced.items())


def forget() -> None:
    """A step was seen, which explains any change."""
    _unchanged.clear()


@functools.cache
def _watch_calls(stepped: Callable[[Optimizer], None]) -> None:
    """What torch.compile returns is pickled by value, so the hook is on a function that it calls as it ends."""
    functorch: Any = torch._C._functorch
    tidy_up = functorch.pop_dynamic_layer_stack_and_undo_to_depth

    def call_ended(depth: int) -> None:
        tidy_up(depth)
        if not _agent.is_recording() or current.is_compiling():
            return
        for key, versions in list(_unchanged.items()):
            if (optimizer := _traced.get(key)) is not None and _versions(optimizer) != versions:
                del _unchanged[key]
                stepped(optimizer)

    functorch.pop_dynamic_layer_stack_and_undo_to_depth = _agent.unseen(call_ended)


def _versions(optimizer: Optimizer) -> list[int]:
    """Of one parameter, and of its state, since a change by way of `.data` is not counted."""
    for group in reversed(getattr(optimizer, "param_groups", ())):
        for parameter in reversed(group["params"]):
            if parameter.requires_grad:
                state = getattr(optimizer, "state", {}).get(parameter)
                tensors = parameter, *(state.values() if isinstance(state, dict) else ())
                return [each._version for each in tensors if isinstance(each, torch.Tensor) and not each.is_inference()]
    return []
