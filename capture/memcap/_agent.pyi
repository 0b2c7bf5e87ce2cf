"""The C extension. What records does nothing, and does not raise, when no recording is under way.

Ids of strings and modules hold only until the next recording starts.
"""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import torch

_P = ParamSpec("_P")
_R = TypeVar("_R")

# The names of formats/event/event.h and catalog.h, and of capture/agent/cuda/cuda.h.
def __getattr__(name: str) -> int: ...

# Recording.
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
    """Record an event of formats/event/event.h."""

def string(text: str, /) -> int: ...
def fact(key: str, value: str, /) -> None: ...
def warn(key: str, text: str, /) -> None:
    """Say it on standard error and in a fact, once."""

def record(topic: str, fields: Mapping[str, int | float | str], /) -> None: ...
def define_module(id: int, parent: int, name: int, class_name: int, flags: int, /) -> None: ...
def module_id(module: torch.nn.Module, /) -> int: ...
def add_module_flags(module: torch.nn.Module, flags: int, /) -> None: ...
def role(
    tensor: torch.Tensor, category: int, module: torch.nn.Module | None, name: str = "", rest: bool = False
) -> None:
    """Give the tensor's bytes a role: a DTensor's local ones. With `rest`, all of its block that no range covers.

    A role that the bytes already have is not recorded again.
    """

def module_roles(attributes: dict[str, Any], id: int, /) -> None: ...
def optimizer_roles(groups: list[Any], state: dict[Any, Any], /) -> None: ...
def scan_modules() -> int:
    """Record the roles of every module that has an id. The number changes when the modules' tree does."""

def locate(tensor: object, /) -> tuple[int, int, int, bool] | None:
    """Its storage's device, address and size, and whether that came from the CPU allocator."""

def child_ended(pid: int, status: int, /) -> None: ...
def births_begin() -> None: ...
def births_end() -> list[tuple[int, int, int]]:
    """Device, address and size of the blocks that this thread has made since births_begin() and not freed."""

def note_last_collection(phase: str, details: dict[str, int], /) -> None: ...
def note_collection(phase: str, details: dict[str, int], /) -> None: ...
def sample_devices() -> None: ...
def activity() -> tuple[int, int, int, int]:
    """Counts of blocks made, blocks freed, roles given, and blocks of parameters or optimizer state freed."""

def cpu_bytes() -> int:
    """The sum of all CPU allocations so far."""

def stream_id(cuda_stream: int, /) -> int: ...
def use_pool(pool: int, cuda_stream: int = ..., /) -> None:
    """New segments of this stream, or else of this thread, belong to `pool`."""

# Starting and stopping.
def start(address: str, own_folder: str, /) -> None: ...
def stop(disconnect: bool, /) -> None: ...
def is_dormant() -> bool:
    """Whether this is a forked child of a recorded process, with no recording of its own yet."""

# Hooks: see the headers in capture/agent/python.
def hook(before: Callable[..., object] | None, after: Callable[..., object] | None, /) -> Callable[..., Any]: ...
def enter_call(module: torch.nn.Module, /, *operands: object) -> Any: ...
def unseen(function: Callable[_P, _R], /) -> Callable[_P, _R | None]: ...
def calibrate(base: type, tensor: torch.Tensor, /, *figures: int) -> bool: ...
def install_guard(set_eval_frame: object, failed: Callable[[BaseException, bool], bool], /) -> None: ...
def install_cpu(after_refusal: Callable[[], object], /) -> None: ...
def cpu_hook_works(allocate: Callable[[], object], /) -> bool: ...
def has_made_calls() -> bool: ...
def install_cuda(backend: int, wake: Callable[[], object], /) -> None: ...
def install_markers(node: object, sequence: int, /) -> bool: ...
def install_calls(
    nodes: Mapping[int, object],
    unsettled: Mapping[int, object],
    meet: Callable[[torch.nn.Module], object],
    add_flags: Callable[[torch.nn.Module, int], None],
    symbolic_types: tuple[type, ...],
    /,
) -> bool: ...
