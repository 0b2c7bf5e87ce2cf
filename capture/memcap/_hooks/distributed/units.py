"""What both kinds of FSDP share: the units that are gathered as one, with their events and their sizes."""

import abc
import itertools
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar, cast

import torch

from memcap import _agent
from memcap._hooks import tree

_Kind = TypeVar("_Kind", bound="Unit")


class Sizes(NamedTuple):
    """The bytes that this rank holds, and those that it would hold with no sharding."""

    sharded: int = 0
    unsharded: int = 0


class Range(NamedTuple):
    """Elements of a tensor that belong to one module. A length of 0 stands for the whole tensor."""

    module: int
    label: int
    start: int
    length: int


def give_ranges(tensor: torch.Tensor, category: int, ranges: Iterable[Range]) -> None:
    """Needs no views of the tensor, which would be slow, and which autograd and dispatch modes would see."""
    if not (place := _agent.locate(tensor)):
        return
    device, address, *_ = place
    width, base = tensor.element_size(), tensor.storage_offset()
    for module, label, start, length in ranges:
        size, values = (length or tensor.numel()) * width, (category, (base + start) * width, label)
        _agent.emit(_agent.EVENT_ROLE, device=device, subject=module, address=address, size=size, values=values)


def add_up(sizes: Iterable[Sizes]) -> Sizes:
    return Sizes(*map(sum, zip(*sizes, strict=True)))


def local_bytes(tensor: torch.Tensor) -> int:
    local = getattr(tensor, "_local_tensor", tensor)
    if hasattr(local, "__tensor_flatten__"):  # such as quantised optimizer state
        return sum(local_bytes(getattr(local, name)) for name in local.__tensor_flatten__()[0])
    return int(local.numel() * local.element_size())


def device_number(tensor: torch.Tensor) -> int:
    return int(tensor.get_device()) + 1 if tensor.is_cuda else 0


def state_tensors(optimizer: torch.optim.Optimizer, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
    """All but the counters, which sharding does not shrink."""
    state = optimizer.state.get(parameter) or {}
    return {
        str(name): value
        for name, value in state.items()
        if isinstance(value, torch.Tensor) and value.dim() and name != "step"
    }


class Unit(abc.ABC):
    """Holds ids and numbers only. Each method that needs PyTorch's own object for the unit is given it."""

    def __init__(self, style: str, modules: Iterable[torch.nn.Module], **layout: int) -> None:
        members = list(modules)
        for module in members:
            tree.add_flags(module, _agent.MODULE_FSDP_UNIT)
        _agent.fact("fsdp.style", style)
        self.module = _agent.module_id(members[0])
        self.whole = [Range(self.module, 0, 0, 0)]
        self._fields = {"unit": next(_numbers), "module": self.module, **layout}
        self._state_sizes: dict[int, Sizes] = {}

    @classmethod
    def of(cls: type[_Kind], owner: Any) -> _Kind:
        """Made on first sight: each subclass is constructed from its owner alone."""
        unit = known.get(owner)
        if unit is None:
            unit = known[owner] = cast(Any, cls)(owner)
        return cast(_Kind, unit)

    def state(self, name: str) -> None:
        _agent.emit(_agent.EVENT_STATE, subject=self.module, values=(_agent.string(name),))

    def collective(self, name: str, device: int, size: int) -> None:
        values = (_agent.string(name),)
        _agent.emit(_agent.EVENT_COLLECTIVE, device=device, subject=self.module, size=size, values=values)

    def measured(self, kind: str, sizes: Sizes) -> None:
        """`kind` is "parameter", "gradient" or "optimizer". The largest measurement stands."""
        if sizes.unsharded > self._fields.get(f"{kind}_unsharded", 0):
            self._fields.update({f"{kind}_sharded": sizes.sharded, f"{kind}_unsharded": sizes.unsharded})
            _agent.record("fsdp.unit", self._fields)

    def measured_state(self, by_parameter: dict[int, Sizes]) -> None:
        """Several optimizers may share a unit's parameters."""
        self._state_sizes.update(by_parameter)
        self.measured("optimizer", add_up(self._state_sizes.values()))

    @abc.abstractmethod
    def note_optimizer(self, owner: Any, optimizer: torch.optim.Optimizer, grew: bool) -> None: ...

    @abc.abstractmethod
    def note_full_gradients(self, owner: Any) -> None: ...


known: weakref.WeakKeyDictionary[Any, Unit] = weakref.WeakKeyDictionary()
_state_counts: weakref.WeakKeyDictionary[torch.optim.Optimizer, int] = weakref.WeakKeyDictionary()
_numbers = itertools.count(1)


def forget() -> None:
    known.clear()
    _state_counts.clear()


@_agent.unseen  # so that a failure here does not cost the plain roles, which follow
def note_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Account for the state of sharded parameters."""
    if not known or not isinstance(getattr(optimizer, "state", None), dict):
        return
    count = sum(map(len, optimizer.state.values()))
    grew = count != _state_counts.get(optimizer, 0)
    _state_counts[optimizer] = count
    for owner, unit in list(known.items()):
        unit.note_optimizer(owner, optimizer, grew)


@_agent.unseen
def note_full_gradients() -> None:
    """Name the full gradients that a failed backward pass left, before they are taken for ordinary ones."""
    for owner, unit in list(known.items()):
        unit.note_full_gradients(owner)


def mark_forward(unit: Unit, when: str, hook: str) -> None:
    """By FSDPMemTracker's name for the moment. A checkpointed unit's second forward pass has only the inner two."""
    if torch._C._current_graph_task_id() == -1:
        unit.state(f"{when}_{hook}_forward")
    elif (when, hook) in (("after", "pre"), ("before", "post")):
        unit.state(f"{when}_{hook}_recompute")


def end_pre_backward(unit: Unit | None, _: object, error: BaseException | None) -> None:
    if unit and error is None:
        unit.state("after_pre_backward")
