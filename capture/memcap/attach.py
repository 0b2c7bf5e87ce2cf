"""Starts and stops this process's recording. Nothing here imports torch: the hooks wait until the program does."""

import sys

from memcap import _agent, _hooks
from memcap._core import state

_FAILURES = Exception, KeyboardInterrupt

_handling = 0  # the id of the exception, if any, that was being handled at the start


def start(address: str) -> None:
    """Record into the memcap that `address` names, from now on. Raises RuntimeError if it cannot be reached."""
    global _handling
    _handling = id(sys.exc_info()[1])
    state.start(address, _hooks.begin)


def try_to_start(address: str) -> None:
    """The same, unless there is a recording already. A failure is only a message."""
    state.try_to_start(address, _hooks.begin)


def stop() -> None:
    """The hooks stay in place, and do nothing."""
    error = sys.exc_info()[1]
    has_failed = error.code not in (0, None) if isinstance(error, SystemExit) else isinstance(error, _FAILURES)
    if has_failed and id(error) != _handling:
        state.note_exception(error)
    _hooks.end()
    _agent.stop(True)
