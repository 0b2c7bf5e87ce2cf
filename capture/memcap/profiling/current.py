"""The session in force. Wrappers reach it through this module, so that pickling one by value leaves it behind."""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python process
if TYPE_CHECKING:
    from memcap.profiling.session import Session

session: Session | None = None
