"""The C extension. Every function does nothing, and none raises, when no recording is under way."""

from collections.abc import Mapping

import torch

def is_recording() -> bool: ...
def emit(
    kind: int,
    *,
    device: int = 0,
    flags: int = 0,
    subject: int = 0,
    address: int = 0,
    size: int = 0,
    values: tuple[int, ...] = (),
    stack: bool = False,
) -> None:
    """Record an event of formats/event/event.h, whose EVENT_*, CATEGORY_* and flag names are attributes here."""

def string(text: str) -> int: ...
def fact(key: str, value: str) -> None: ...
def record(topic: str, fields: Mapping[str, int | float | str]) -> None: ...
def module_id(module: torch.nn.Module) -> int: ...
def add_module_flags(module: torch.nn.Module, flags: int) -> None: ...
def role(
    tensor: torch.Tensor, category: int, module: torch.nn.Module | None, name: str = "", rest: bool = False
) -> None:
    """Give the tensor's bytes a role: a DTensor's local ones. With `rest`, all of its block that no range covers."""

def child_ended(pid: int, status: int) -> None: ...
