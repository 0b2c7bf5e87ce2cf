"""Whether this process records, and how its recording starts and stops."""

import os
import sys
from collections.abc import Callable

from memcap import _agent
from memcap._core.imports import when_imported

_PACKAGE = os.path.dirname(os.path.dirname(__file__))

_address = ""
_begin: Callable[[], object] = bool
_earlier = 0  # the id of the last exception that nothing had caught, at the start


def start(address: str, begin: Callable[[], object]) -> None:
    """Record into the memcap that `address` names, and call `begin` once PyTorch is there.

    Raises RuntimeError if that memcap cannot be reached.
    """
    global _address, _begin, _earlier
    _agent.start(address, _PACKAGE)
    _address, _begin = address, begin
    _earlier = id(getattr(sys, "last_value", None))
    when_imported("torch", lambda _: begin())


def try_to_start(address: str, begin: Callable[[], object]) -> None:
    try:
        if not _agent.is_recording():
            start(address, begin)
    except RuntimeError as error:
        print(f"memcap: not recording this process: {error}", file=sys.stderr)


def wake() -> bool:
    """The program is training. In a forked child, that starts a recording. Returns whether there is one."""
    if _agent.is_dormant():
        try_to_start(_address, _begin)
    return _agent.is_recording()


def note_exception(error: BaseException | None) -> None:
    """The recording ends with this one."""
    if error is not None:
        _agent.fact("exception", type(error).__name__)


def note_uncaught() -> None:
    """At exit. A prompt or a notebook outlives its errors."""
    error = getattr(sys, "last_value", None)
    if id(error) != _earlier and not hasattr(sys, "ps1"):
        note_exception(error)
