"""Saved-tensor hooks that leave autograd as it was.

Plain ones would drop PyTorch's check for in-place changes, keep an operator's output alive through its own graph, hide
hooks that the user had set around the call, and make torch.func raise.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from memcap._hooks.profiling.activations import Activations
from memcap._hooks.profiling.guarded import FAILED, GuardedHook
from memcap._hooks.profiling.settings import Hook

Pair = tuple[Hook, Hook]

_autograd = torch._C._autograd
_disable, _enable = _autograd._saved_tensors_hooks_disable, _autograd._saved_tensors_hooks_enable


class _Thread(threading.local):
    pair: Pair | None = None  # ours, while a collected call runs on this thread
    lifted = False  # it is off PyTorch's stack, for torch.func


_thread = _Thread()


def _top_pair() -> Pair | None:
    """Before PyTorch 2.8 the stack cannot be read, and ours is taken to be on top."""
    read: Callable[[bool], Pair | None] | None = getattr(_autograd, "_top_saved_tensors_default_hooks", None)
    return read(True) if read else _thread.pair


def _others_are_hidden() -> bool:
    """Whether the stack holds hooks that _top_pair() cannot see."""
    if hasattr(_autograd, "_top_saved_tensors_default_hooks"):
        return False
    try:
        _disable("")
    except RuntimeError:
        return True
    finally:
        _enable()
    return False


@functools.wraps(_disable)
def _disable_after_lifting(*args: Any, **kwargs: Any) -> None:
    if _thread.pair and not _thread.lifted and _top_pair() == _thread.pair:
        _autograd._pop_saved_tensors_default_hooks()
        _thread.lifted = True
    _disable(*args, **kwargs)


@functools.wraps(_enable)
def _enable_and_put_back() -> None:
    _enable()
    if _thread.pair and _thread.lifted:
        _autograd._push_saved_tensors_default_hooks(*_thread.pair)
        _thread.lifted = False


def make_way_for_transforms(wanted: bool) -> None:
    _autograd._saved_tensors_hooks_disable = _disable_after_lifting if wanted else _disable
    _autograd._saved_tensors_hooks_enable = _enable_and_put_back if wanted else _enable


def _hold(tensor: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    # A leaf stays itself, since sharding libraries swap a parameter's data between forward and backward.
    try:
        is_leaf = tensor.is_leaf
    except RuntimeError:
        is_leaf = False
    return tensor if is_leaf else tensor.detach(), None if tensor.is_inference() else tensor._version


def _check(held: tuple[torch.Tensor, int | None]) -> torch.Tensor:
    tensor, version = held
    if version is not None and tensor._version != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"[{tensor.type()} {list(tensor.shape)}] is at version {tensor._version}; "
            f"expected version {version} instead."
        )
    return tensor


def _unpack(packed: tuple[Any, tuple[Hook, ...]]) -> Any:
    value, steps = packed
    for step in steps:
        value = step(value)
    return value


class SavedTensors:
    def __init__(self, pack: GuardedHook, unpack: Hook, activations: Activations) -> None:
        self._pack, self._unpack = pack, unpack
        self._count = GuardedHook(activations.count)

    def pack(self, outer: Pair, tensor: torch.Tensor) -> tuple[Any, tuple[Hook, ...]]:
        """The value to keep, and the steps that give the tensor back."""
        self._count(tensor)
        value = self._pack(tensor)
        if value is FAILED:
            return outer[0](tensor), (outer[1],)
        if isinstance(value, torch.Tensor):
            return outer[0](value), (outer[1], self._unpack)
        return value, (self._unpack,)

    def push(self) -> bool:
        """Returns whether the hooks went on, and so whether to call pop()."""
        if _thread.pair or not _autograd._saved_tensors_hooks_is_enabled() or _others_are_hidden():
            return False
        outer = _top_pair()
        if outer and getattr(outer[0], "_checkpoint_internal", False):  # nothing is saved inside a checkpoint
            return False
        pair = functools.partial(self.pack, outer or (_hold, _check)), _unpack
        _autograd._push_saved_tensors_default_hooks(*pair)
        _thread.pair = pair
        return True

    @staticmethod
    def pop() -> None:
        if not _thread.lifted:
            with contextlib.suppress(RuntimeError):
                _autograd._pop_saved_tensors_default_hooks()
        _thread.pair, _thread.lifted = None, False


# What PyTorch may call in the middle of a compiled function.
CALLBACKS = (SavedTensors.pack, _unpack, _disable_after_lifting, _enable_and_put_back)
