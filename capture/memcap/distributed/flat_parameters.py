"""Hooks for the FullyShardedDataParallel wrapper, whose unit is a FlatParamHandle: parameters joined in one tensor."""

import itertools
import sys
import threading
from types import ModuleType
from typing import Any, cast

import torch

from memcap import _agent
from memcap.distributed import units
from memcap.distributed.hooks import Watcher, observer, watch
from memcap.distributed.units import Range, Sizes, give_ranges


class _Flat(units.Unit):
    def __init__(self, handle: Any) -> None:
        flat = handle.flat_param
        self.sharded = bool(handle.uses_sharded_strategy)
        shards = handle.world_size if self.sharded else 1
        offload = int(handle._offload_params)
        super().__init__("wrapper", [handle._fully_sharded_module], shards=shards, offload=offload)
        starts = itertools.accumulate(flat._numels_with_padding, initial=0)
        real_starts = [start for start, padding in zip(starts, flat._is_padding_mask, strict=False) if not padding]
        self.full: list[Range] = []
        self.shard: list[Range] = []
        for info, shape, start, part in zip(
            flat._param_infos, flat._shapes, real_starts, flat._shard_param_infos, strict=True
        ):
            module = _agent.module_id(info.module)
            label = _agent.string(f"{info.param_name} [{','.join(map(str, shape))}]")
            self.full.append(Range(module, label, start, shape.numel()))
            if part.in_shard:
                self.shard.append(Range(module, label, part.offset_in_shard, part.numel_in_shard))
        self.whole = [Range(self.module, 0, 0, 0)]
        self.full += self.whole  # padding, which no later role may take
        self.shard += self.whole
        self.elements = Sizes(flat._sharded_size.numel(), sum(flat._numels))
        self.measured("parameter", self.sizes(handle._orig_param_dtype.itemsize))
        self.state_addresses: dict[str, int] = {}
        self.repeated = False

    def sizes(self, width: int) -> Sizes:
        return Sizes(self.elements.sharded * width, self.elements.unsharded * width)

    def note_optimizer(self, owner: Any, optimizer: torch.optim.Optimizer, grew: bool) -> None:
        flat = owner.flat_param
        if flat._params is None:
            self._note_flat_state(units.state_tensors(optimizer, flat))
        elif grew:
            self._note_original_state(flat, optimizer)

    def _note_flat_state(self, tensors: dict[str, torch.Tensor]) -> None:
        for name, tensor in tensors.items():
            if tensor.numel() == self.elements.sharded and self.state_addresses.get(name) != tensor.data_ptr():
                self.state_addresses[name] = tensor.data_ptr()
                give_ranges(tensor, _agent.CATEGORY_OPTIMIZER, self.shard)
        if held := sum(map(units.local_bytes, tensors.values())):
            self.measured_state({0: Sizes(held, held * self.elements.unsharded // self.elements.sharded)})

    def _note_original_state(self, flat: Any, optimizer: torch.optim.Optimizer) -> None:
        """A parameter that lies wholly on other ranks has no state here, so it is priced like those that have."""
        mine = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        held, elements = {}, 0
        for index, (parameter, part) in enumerate(zip(flat._params, flat._shard_param_infos, strict=True)):
            if id(parameter) in mine and parameter.requires_grad:
                held[index] = sum(map(units.local_bytes, units.state_tensors(optimizer, parameter).values()))
                elements += part.numel_in_shard if held[index] else 0
        if total := sum(held.values()):
            self.measured_state({i: Sizes(size, flat._numels[i] * total // elements) for i, size in held.items()})

    def note_full_gradients(self, owner: Any) -> None:
        gradient = owner.flat_param.grad
        if gradient is not None and gradient.numel() > self.elements.sharded:
            give_ranges(gradient, _agent.CATEGORY_UNSHARDED_GRADIENT, self.full)

    def note_sharded_gradient(self, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            give_ranges(gradient, _agent.CATEGORY_GRADIENT, self.shard)
            self.measured("gradient", self.sizes(gradient.element_size()))


class _Running(threading.local):
    unit: _Flat | None = None  # whose post-backward hook this is


_running = _Running()


def _unit(handle: Any) -> _Flat:
    unit = units.known.get(handle)
    if unit is None:
        unit = units.known[handle] = _Flat(handle)
    return cast(_Flat, unit)


def _flattening(_handle: Any, params: list[torch.Tensor], fully_sharded_module: Any, *_: Any, **__: Any) -> None:
    """The parameters are about to be freed, before any pass could show what they were."""
    wanted = set(map(id, params))
    for module in fully_sharded_module.modules():
        for name, parameter in module._parameters.items():
            if id(parameter) in wanted:
                _agent.role(parameter, _agent.CATEGORY_PARAMETER, module, name)


def _sharding(handle: Any) -> None:
    if handle.uses_sharded_strategy:
        _agent.role(handle.flat_param, _agent.CATEGORY_UNSHARDED_PARAMETER, handle._fully_sharded_module, rest=True)


def _name_shard(_result: None, handle: Any, *_: Any, **__: Any) -> None:
    unit, flat = _unit(handle), handle.flat_param
    shard = getattr(flat, "_local_shard", flat)
    give_ranges(shard, _agent.CATEGORY_PARAMETER, unit.shard)


def _name_gather_input(ran: bool, handle: Any) -> None:
    """A copy of the shard: cast down, or brought from the CPU. With no sharding, the unit computes on it."""
    if ran:
        unit = _unit(handle)
        if unit.sharded:
            give_ranges(handle.flat_param, _agent.CATEGORY_ALL_GATHER, unit.whole)
        else:
            give_ranges(handle.flat_param, _agent.CATEGORY_UNSHARDED_PARAMETER, unit.full)


def _gathering(handle: Any, padded_unsharded_flat_param: torch.Tensor) -> None:
    """The wrapper gathers straight into the full parameter, so there is no other buffer."""
    unit, full = _unit(handle), padded_unsharded_flat_param
    give_ranges(full, _agent.CATEGORY_UNSHARDED_PARAMETER, unit.full)
    unit.collective("all_gather", units.device_number(full), full.nbytes)


def _name_view_gradients(unit: _Flat, padding: tuple[bool, ...], gradients: tuple[torch.Tensor | None, ...]) -> None:
    real = (gradient for gradient, is_padding in zip(gradients, padding, strict=False) if not is_padding)
    for gradient, owner in zip(real, unit.full, strict=False):
        if gradient is not None:
            give_ranges(gradient, _agent.CATEGORY_UNSHARDED_GRADIENT, [owner._replace(start=0, length=0)])


def _watch_views(handle: Any) -> None:
    """Each parameter's gradient is a tensor of its own, until the last is ready and autograd joins them."""
    flat = handle.flat_param
    info = flat._param_infos[0]
    view = getattr(getattr(info.module, info.param_name, None), "grad_fn", None)
    split = view.next_functions[0][0] if view is not None else None
    if split is not None and split.name().startswith("SplitWithSizes") and "memcap.views" not in split.metadata:
        split.metadata["memcap.views"] = True
        split.register_prehook(observer(_name_view_gradients, _unit(handle), tuple(flat._is_padding_mask)))


def _forward_watcher(when: str, hook: str) -> Watcher:
    def watcher(*arguments: Any, **_: Any) -> None:
        handle = arguments[2 if when == "after" else 1]
        if handle and (name := units.forward_state(when, hook)):
            _unit(handle).state(name)
            if name == "after_pre_forward" and handle.uses_sharded_strategy:
                _watch_views(handle)

    return watcher


def _before_pre_backward(_state: Any, _module: Any, handle: Any, *_: Any) -> None:
    if handle:
        unit = _unit(handle)
        unit.repeated = getattr(handle, "_ran_pre_backward_hook", False)  # it is called for each of the unit's outputs
        if not unit.repeated:
            unit.state("before_pre_backward")


def _after_pre_backward(_result: Any, _state: Any, _module: Any, handle: Any, *_: Any) -> None:
    if handle and not (unit := _unit(handle)).repeated:
        unit.state("after_pre_backward")


def _before_post_backward(_state: Any, handle: Any, *_: Any) -> None:
    unit = _running.unit = _unit(handle)
    unit.note_full_gradients(handle)
    unit.state("before_post_backward")


def _scattering(result: tuple[torch.Tensor, torch.Tensor], _state: Any, unsharded_grad: torch.Tensor) -> None:
    """Unless it had to be cast or padded, the input is the full gradient itself, which keeps that role."""
    if unit := _running.unit:
        for tensor in (unsharded_grad, result[0]):
            give_ranges(tensor, _agent.CATEGORY_REDUCE_SCATTER, unit.whole)
        unit.collective("reduce_scatter", units.device_number(result[0]), result[0].nbytes)


def _reduced(_state: Any, handle: Any, grad_to_offload: torch.Tensor) -> None:
    unit = _unit(handle)
    unit.note_sharded_gradient(grad_to_offload)
    unit.note_sharded_gradient(getattr(handle.flat_param, "_cpu_grad", None))


def _after_post_backward(_result: None, _state: Any, handle: Any, *_: Any) -> None:
    _unit(handle).state("after_post_backward")


def install(module: ModuleType) -> None:
    runtime = sys.modules["torch.distributed.fsdp._runtime_utils"]
    handle = runtime.FlatParamHandle
    states, counts, roles = "FSDP's states", "FSDP's collectives", "the owners of FSDP's shards"
    for hook in ("pre", "post"):
        before, after = _forward_watcher("before", hook), _forward_watcher("after", hook)
        watch(module, f"_{hook}_forward", before=before, after=after, needed_for=states)
    watch(handle, "__init__", before=_flattening)
    watch(handle, "shard", before=_sharding, after=_name_shard, needed_for=roles)
    watch(handle, "flat_param_to", after=_name_shard)
    watch(handle, "init_flat_param_attributes", after=_name_shard)
    watch(handle, "pre_unshard", after=_name_gather_input)
    watch(handle, "_all_gather_flat_param", before=_gathering, needed_for=counts)
    watch(runtime, "_pre_backward_hook", before=_before_pre_backward, after=_after_pre_backward, needed_for=states)
    watch(runtime, "_post_backward_hook", before=_before_post_backward, after=_after_post_backward, needed_for=states)
    watch(runtime, "_get_reduce_scatter_tensors", after=_scattering, needed_for=counts)
    watch(runtime, "_post_reduce_grad_callback", before=_reduced, needed_for=roles)
