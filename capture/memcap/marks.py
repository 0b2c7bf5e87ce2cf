"""What a script can say about itself. With no recording under way, it costs a function call."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# memcap._hooks.hooks replaces these two.
is_compiling: Callable[[], bool] = bool
note: Callable[[str, str], object] | None = None


def step() -> None:
    """End an iteration here. Once this is called, optimizer steps no longer do."""
    if not is_compiling() and note is not None:
        note("step", "")


class span:
    """`with memcap.span("evaluation"):` names a stretch of the run. Spans nest."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if not is_compiling() and note is not None:
            note("begin", self.name)

    def __exit__(self, *exception: object) -> None:
        if not is_compiling() and note is not None:
            note("end", self.name)
