"""Hooks for the FullyShardedDataParallel wrapper, whose unit is a FlatParamHandle: parameters joined in one tensor."""

import functools
import itertools
import sys
import threading
from types import ModuleType
from typing import Any

import torch

from memcap import _agent
from memcap._core.instrument import watch
from memcap._hooks.distributed import units
from memcap._hooks.distributed.units import Range, Sizes, give_ranges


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
        self.full += self.whole  # padding, which no later role may take
        self.shard += self.whole
        self.elements = Sizes(flat._sharded_size.numel(), sum(flat._numels))
        self.measured("parameter", self.sizes(handle._orig_param_dtype.itemsize))
        self.state_addresses: dict[str, int] = {}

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


def _flattening(_: Any, parameters: list[torch.Tensor], outer: torch.nn.Module, *rest: object) -> None:
    """The parameters are about to be freed, maybe before anything showed what they were."""
    wanted = set(map(id, parameters))
    for module in outer.modules():
        for name, parameter in module._parameters.items():
            if id(parameter) in wanted:
                _agent.role(parameter, _agent.CATEGORY_PARAMETER, module, name)


def _sharding(handle: Any) -> Any:
    if handle.uses_sharded_strategy:
        _agent.role(handle.flat_param, _agent.CATEGORY_UNSHARDED_PARAMETER, handle._fully_sharded_module)
    return handle


def _name_shard(handle: Any, _: None, error: BaseException | None) -> None:
    if error is None:
        flat = handle.flat_param
        give_ranges(getattr(flat, "_local_shard", flat), _agent.CATEGORY_PARAMETER, _Flat.of(handle).shard)


def _name_gather_input(handle: Any, copied: bool | None, _: object) -> None:
    """A copy of the shard: cast down, or brought from the CPU. With no sharding, the unit computes on it."""
    if copied:
        unit = _Flat.of(handle)
        if unit.sharded:
            give_ranges(handle.flat_param, _agent.CATEGORY_ALL_GATHER, unit.whole)
        else:
            give_ranges(handle.flat_param, _agent.CATEGORY_UNSHARDED_PARAMETER, unit.full)


def _gathering(handle: Any, full: torch.Tensor) -> None:
    """The wrapper gathers straight into the full parameter, so there is no other buffer."""
    unit = _Flat.of(handle)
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
        hook = functools.partial(_name_view_gradients, _Flat.of(handle), tuple(flat._is_padding_mask))
        split.register_prehook(_agent.unseen(hook))


def _watch_forward(runtime: ModuleType, hook: str) -> None:
    def before(_: Any, handle: Any, *rest: object) -> Any:
        if handle:
            units.mark_forward(_Flat.of(handle), "before", hook)
        return handle

    def after(handle: Any, _: object, error: BaseException | None) -> None:
        if handle and error is None:
            units.mark_forward(_Flat.of(handle), "after", hook)
            if hook == "pre" and handle.uses_sharded_strategy:
                _watch_views(handle)

    watch(runtime, f"_{hook}_forward", before, after, needed_for="FSDP's states")


def _begin_pre_backward(_state: Any, _module: Any, handle: Any, *_: object) -> _Flat | None:
    if not handle or getattr(handle, "_ran_pre_backward_hook", False):  # it is called for each of the unit's outputs
        return None
    (unit := _Flat.of(handle)).state("before_pre_backward")
    return unit


def _begin_post_backward(_state: Any, handle: Any, *_: object) -> _Flat:
    unit = _running.unit = _Flat.of(handle)
    unit.note_full_gradients(handle)
    unit.state("before_post_backward")
    return unit


def _name_scatter_input(_state: Any, gradient: torch.Tensor) -> None:
    """Unless it had to be cast or padded, the input is the full gradient itself, which keeps that role."""
    if _running.unit:
        give_ranges(gradient, _agent.CATEGORY_REDUCE_SCATTER, _running.unit.whole)


def _scattering(_: None, result: tuple[torch.Tensor, torch.Tensor] | None, error: BaseException | None) -> None:
    if result and _running.unit:
        _name_scatter_input(None, result[0])
        _running.unit.collective("reduce_scatter", units.device_number(result[0]), result[0].nbytes)


def _reduced(_state: Any, handle: Any, gradient: torch.Tensor) -> None:
    unit = _Flat.of(handle)
    unit.note_sharded_gradient(gradient)
    unit.note_sharded_gradient(getattr(handle.flat_param, "_cpu_grad", None))


def _end_post_backward(unit: _Flat | None, _: None, error: BaseException | None) -> None:
    if unit and error is None:
        unit.state("after_post_backward")


def install(_: ModuleType) -> None:
    runtime = sys.modules["torch.distributed.fsdp._runtime_utils"]
    handle = runtime.FlatParamHandle
    states, counts, roles = "FSDP's states", "FSDP's collectives", "the owners of FSDP's shards"
    _watch_forward(runtime, "pre")
    _watch_forward(runtime, "post")
    watch(handle, "__init__", _flattening)
    watch(handle, "shard", _sharding, _name_shard, needed_for=roles)
    watch(handle, "flat_param_to", after=_name_shard)
    watch(handle, "init_flat_param_attributes", after=_name_shard)
    watch(handle, "pre_unshard", after=_name_gather_input)
    watch(handle, "_all_gather_flat_param", _gathering, needed_for=counts)
    watch(runtime, "_pre_backward_hook", _begin_pre_backward, units.end_pre_backward, needed_for=states)
    watch(runtime, "_post_backward_hook", _begin_post_backward, _end_post_backward, needed_for=states)
    watch(runtime, "_get_reduce_scatter_tensors", _name_scatter_input, _scattering, needed_for=counts)
    watch(runtime, "_post_reduce_grad_callback", _reduced, needed_for=roles)
