"""Starts and stops this process's recording. Nothing here imports torch: the hooks wait until the program does."""

from __future__ import annotations

import sys

from memcap._core.imports import when_imported

_FAILURES = Exception, KeyboardInterrupt

_address = ""
_handling = 0  # the exception, if any, that was being handled at the start


def start(address: str) -> None:
    """Record into the memcap that `address` names, from now on. Raises RuntimeError if it cannot be reached."""
    global _address, _handling
    from memcap import _agent

    _agent.start(address, __file__.rpartition("/")[0])
    _address = address
    _handling = id(sys.exc_info()[1])
    when_imported("torch", _begin)


def stop() -> None:
    """The hooks stay in place, and do nothing."""
    from memcap import _agent

    error = sys.exc_info()[1]
    has_failed = error.code not in (0, None) if isinstance(error, SystemExit) else isinstance(error, _FAILURES)
    if has_failed and id(error) != _handling:
        _agent.fact("exception", type(error).__name__)
    if "memcap._hooks.hooks" in sys.modules:
        sys.modules["memcap._hooks.hooks"].end()
    _agent.stop(True)


def start_with_torch(address: str) -> None:
    """Start if the program imports torch. One that never does is left alone."""
    when_imported("torch", lambda _: _try_to_start(address))


def wake() -> bool:
    """The program is training. In a forked child, that starts a recording. Returns whether there is one."""
    from memcap import _agent

    if _agent.is_dormant():
        _try_to_start(_address)
    return _agent.is_recording()


def _try_to_start(address: str) -> None:
    from memcap import _agent

    try:
        if not _agent.is_recording():
            start(address)
    except RuntimeError as error:
        print(f"memcap: not recording this process: {error}", file=sys.stderr)


def _begin(_: object) -> None:
    from memcap._hooks import hooks

    hooks.begin()
