"""What the API calls, once the hooks have put it here. Every Python of a recorded job loads this, so it is bare."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

is_compiling: "Callable[[], bool]" = bool
note: "Callable[[str, str], object] | None" = None  # takes memcap.step() and the ends of a span
session: "Any" = None  # the profiling Session in force
