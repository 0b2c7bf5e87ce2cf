"""Hooks on private names, which any release of PyTorch may move."""

import contextlib
from collections.abc import Callable

from memcap._core import guard, instrument


def watch(
    owner: object,
    name: str,
    before: Callable[..., object] | None = None,
    after: Callable[..., object] | None = None,
    *,
    needed_for: str | None = None,
) -> None:
    """As instrument.bracket(). `needed_for` is what a warning says is lost; without it, releases may differ freely."""
    with guard.placing(needed_for) if needed_for else contextlib.suppress(Exception):
        instrument.bracket(getattr(owner, name), before, after)
