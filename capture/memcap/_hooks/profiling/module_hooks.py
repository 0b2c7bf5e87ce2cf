"""Runs the memory hooks around each call of the profiled model's modules.

They run from inside nn.Module, as the agent's own do. PyTorch's module hooks would end up in pickled models, be traced
by torch.compile, and turn off the fast path of its transformer layers.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import torch

from memcap._core import instrument
from memcap._hooks.profiling.activations import Activations, Tally, in_backward
from memcap._hooks.profiling.attributes import Attributes
from memcap._hooks.profiling.guarded import GuardedHook


def has_parameters(module: torch.nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def largest(modules: Iterable[torch.nn.Module]) -> torch.nn.Module | None:
    def size(module: torch.nn.Module) -> int:
        return sum(weight.numel() for weight in module.parameters() if not torch.nn.parameter.is_lazy(weight))

    return max(modules, key=size, default=None)


class Watch:
    """What one collected call has seen of the modules."""

    def __init__(self, owner: torch.nn.Module | None, tally: Tally) -> None:
        self.owner = owner  # None where the arguments do not show which model the function runs
        self.tally = tally
        self.ran: dict[int, torch.nn.Module] = {}
        self.saved_bytes: dict[int, int] = {}  # in each one's last forward


class ModuleHooks:
    def __init__(self, hooks: list[list[GuardedHook]], attribute_names: list[str], activations: Activations) -> None:
        self._before, self._after, self._reset = hooks
        self._names = attribute_names
        self._activations = activations
        self._attributes = Attributes(attribute_names)
        # By id, since a module may define equality.
        self._roots: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()
        self._modules: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()
        self._models_own: set[str] = set()
        self._watches: list[Watch] = []

    def _adopt(self, root: torch.nn.Module) -> None:
        is_new = id(root) not in self._modules
        for module in root.modules():
            if id(module) in self._modules:
                continue
            self._modules[id(module)] = module
            self._models_own.update(name for name in self._names if _holds_state(module, name))
        self._activations.leave_out(root)
        if is_new:
            self._roots[id(root)] = root
            self._run_resets(root)

    def _run_resets(self, root: torch.nn.Module) -> None:
        with self._attributes.lent(root.modules()):
            for hook in self._reset:
                hook(root, [name for name in self._names if not (hook.is_built_in and name in self._models_own)])

    def open(self, owner: torch.nn.Module | None) -> Watch:
        for root in [owner] if owner is not None else list(self._roots.values()):
            self._adopt(root)
        watch = Watch(owner, self._activations.open())
        self._watches.append(watch)
        return watch

    def close(self, watch: Watch) -> None:
        self._watches.remove(watch)
        self._activations.close(watch.tally)
        if self._watches:  # an outer call is still counting
            return
        for root in list(self._roots.values()):
            self._run_resets(root)

    def root_of(self, watch: Watch) -> torch.nn.Module | None:
        if watch.owner is not None:
            return watch.owner
        roots = list(self._roots.values())
        return largest([root for root in roots if id(root) in watch.ran] or roots)

    def attributes(self, module: torch.nn.Module | None) -> dict[str, Any]:
        if module is None:
            return dict.fromkeys(self._names, 0)
        with self._attributes.lent([module]):
            return {name: getattr(module, name, None) for name in self._names}

    def come_off(self) -> None:
        self._modules.clear()
        self._roots.clear()

    def _run(self, hooks: list[GuardedHook], module: torch.nn.Module, *args: Any) -> None:
        due = [hook for hook in hooks if self._watches or not hook.is_built_in]  # ours tell only of collected calls
        if not due:
            return
        # The user's may read what they set on the module's children.
        with self._attributes.lent([module] if all(hook.is_built_in for hook in due) else module.modules()):
            for hook in due:
                hook(module, *args)

    def enter(self, module: torch.nn.Module, args: tuple[Any, ...]) -> Tally | None:
        if id(module) not in self._modules:
            if not any(watch.owner is None for watch in self._watches) or not has_parameters(module):
                return None
            self._adopt(module)
        self._run(self._before, module, args)
        return self._activations.open()

    def leave(self, module: torch.nn.Module, tally: Tally, outcome: tuple[Any, ...]) -> None:
        self._activations.close(tally)
        if not outcome:
            return
        self._run(self._after, module, *outcome)
        for watch in self._watches:
            watch.ran[id(module)] = module
            if not in_backward():
                watch.saved_bytes[id(module)] = tally.bytes


def _holds_state(module: torch.nn.Module, name: str) -> bool:
    """Whether zeroing the attribute could change the model."""
    value = getattr(module, name, None)
    return value is not None and not (isinstance(value, (int, float)) and value == 0)


_active: ModuleHooks | None = None
_Entered = tuple[ModuleHooks, torch.nn.Module, tuple[Any, ...], Tally]


def _before_call(module: torch.nn.Module, args: tuple[Any, ...], _: object) -> _Entered | None:
    hooks = _active
    tally = hooks.enter(module, args) if hooks else None
    return (hooks, module, args, tally) if hooks and tally else None


def _after_call(entered: _Entered | None, output: object, error: BaseException | None) -> None:
    if entered:
        hooks, module, args, tally = entered
        hooks.leave(module, tally, (args, output) if error is None else ())


@functools.cache
def prepare() -> None:
    """Once, and early: torch.compile would notice if nn.Module's code changed later."""
    instrument.bracket(torch.nn.Module._wrapped_call_impl, _before_call, _after_call)


def activate(hooks: ModuleHooks | None) -> None:
    global _active
    _active = hooks
