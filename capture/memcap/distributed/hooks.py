"""Watches PyTorch's private functions without changing what they do. A watcher's failure becomes a warning."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from memcap.compiling import skip_frame

from memcap import _agent

Watcher = Callable[..., object]

_is_compiling = torch.compiler.is_compiling
_set_frame_evaluator = torch._C._dynamo.eval_frame.set_eval_frame


def warn(topic: str, problem: str) -> None:
    _agent.fact(f"warning.distributed.{topic}", problem)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:200]}"


def attempt(watcher: Watcher, /, *arguments: Any, **keywords: Any) -> None:
    # Code between the graphs of a compiled model runs with Dynamo listening, and it would compile the watcher.
    evaluator = _set_frame_evaluator(None)
    try:
        watcher(*arguments, **keywords)
    except Exception as error:
        warn(
            watcher.__module__.rpartition(".")[2],
            f"A hook for distributed training failed on PyTorch {torch.__version__} ({_describe(error)}). "
            "Totals are right, but categories and counts may not be.",
        )
    finally:
        _set_frame_evaluator(evaluator)


skip_frame(attempt)


def installer(name: str, place_hooks: Callable[[ModuleType], None]) -> Callable[..., None]:
    return lambda *_: attempt(place_hooks, sys.modules[name])


def observer(watcher: Watcher, *first: Any) -> Callable[..., None]:
    """The watcher as a hook that PyTorch calls itself."""

    def hook(*arguments: Any) -> None:
        if not _is_compiling():
            attempt(watcher, *first, *arguments)

    skip_frame(hook)
    return hook


def watch(
    owner: object,
    name: str,
    *,
    before: Watcher | None = None,
    after: Watcher | None = None,
    failed: Watcher | None = None,
    needed_for: str | None = None,
) -> None:
    """Each watcher gets the call's arguments, and `after` gets its result first.

    `needed_for` is what the user loses if this release has no such function; without it, nothing is lost.
    """
    original = getattr(owner, name, None)
    if original is None:
        if needed_for:
            warn(name, f"PyTorch {torch.__version__} has no {name}, so {needed_for} are not recorded.")
        return

    @functools.wraps(original)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        if _is_compiling() or not _agent.is_recording():
            return original(*arguments, **keywords)
        if before:
            attempt(before, *arguments, **keywords)
        try:
            result = original(*arguments, **keywords)
        except BaseException:
            if failed:
                attempt(failed, *arguments, **keywords)
            raise
        if after:
            attempt(after, result, *arguments, **keywords)
        return result

    skip_frame(watched)
    setattr(owner, name, watched)
