"""What a script can say about itself. With no recording under way, it costs a function call."""

from memcap._core import current


def step() -> None:
    """End an iteration here. Once this is called, optimizer steps no longer do."""
    if not current.is_compiling() and current.note is not None:
        current.note("step", "")


class span:
    """`with memcap.span("evaluation"):` names a stretch of the run. Spans nest."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if not current.is_compiling() and current.note is not None:
            current.note("begin", self.name)

    def __exit__(self, *exception: object) -> None:
        if not current.is_compiling() and current.note is not None:
            current.note("end", self.name)
