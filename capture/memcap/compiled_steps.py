"""Notices an optimizer step that Dynamo compiled whole, and that so ran none of our hooks.

Nothing may be added to a graph. But such a step changes tensors in place, which PyTorch counts: so it is a compiled
call that ends with the optimizer's tensors changed since the last backward pass, with no step seen in between.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim import Optimizer

from memcap import _agent, marks

_waiting: list[tuple["weakref.ref[Optimizer]", list[int]]] = []


def install(stepped: Callable[[Optimizer], None]) -> None:
    """What torch.compile returns is pickled by value, so the hook is on a function that it calls as it ends."""
    functorch: Any = torch._C._functorch
    tidy_up = functorch.pop_dynamic_layer_stack_and_undo_to_depth

    def call_ended(depth: int) -> None:
        tidy_up(depth)
        if _waiting and _agent.is_recording() and not marks.is_compiling():
            for optimizer in _take_changed():
                stepped(optimizer)

    functorch.pop_dynamic_layer_stack_and_undo_to_depth = _agent.unseen(call_ended)


def expect(references: Iterable["weakref.ref[Optimizer]"]) -> None:
    """A backward pass has ended."""
    _waiting[:] = [(reference, _versions(reference())) for reference in references]


def forget() -> None:
    """A step was seen, which explains any change."""
    _waiting.clear()


def _take_changed() -> list[Optimizer]:
    changed, unchanged = [], []
    for reference, versions in _waiting:
        if (optimizer := reference()) is not None and _versions(optimizer) != versions:
            changed.append(optimizer)
        else:
            unchanged.append((reference, versions))
    _waiting[:] = unchanged
    return changed


def _versions(optimizer: Optimizer | None) -> list[int]:
    """Of one parameter, and of its state, since a change by way of `.data` is not counted."""
    for group in reversed(getattr(optimizer, "param_groups", ())):
        for parameter in reversed(group["params"]):
            if parameter.requires_grad:
                state = getattr(optimizer, "state", {}).get(parameter)
                tensors = parameter, *(state.values() if isinstance(state, dict) else ())
                return [each._version for each in tensors if isinstance(each, torch.Tensor) and not each.is_inference()]
    return []
