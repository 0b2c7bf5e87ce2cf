"""Hooks for fully_shard(), whose unit is an FSDPParamGroup of FSDPParams."""

import sys
import threading
from types import ModuleType
from typing import Any

import torch

from memcap import _agent
from memcap._core.instrument import watch
from memcap._hooks.distributed import units
from memcap._hooks.distributed.units import Sizes


def _give(tensor: torch.Tensor | None, category: int, parameter: Any) -> None:
    if tensor is not None:
        _agent.role(tensor, category, parameter._module_info.module, parameter._module_info.param_name)


def _sizes(parameter: Any, like: torch.Tensor) -> Sizes:
    width = like.element_size()
    return Sizes(parameter.padded_sharded_param_size.numel() * width, parameter._orig_size.numel() * width)


class _Group(units.Unit):
    def __init__(self, group: Any) -> None:
        self.shards = getattr(group.mesh_info, "shard_mesh_size", 1)
        replicas = getattr(group.mesh_info, "replicate_mesh_size", 1)
        offload = any(parameter.offload_to_cpu for parameter in group.fsdp_params)
        modules = getattr(group, "modules", None) or [group.module]
        super().__init__("fully_shard", modules, shards=self.shards, replicas=replicas, offload=int(offload))
        self.measured("parameter", units.add_up(_sizes(each, each.sharded_param) for each in group.fsdp_params))
        self.gradient_count = 0
        _name_shards(group)

    def note_optimizer(self, owner: Any, optimizer: torch.optim.Optimizer, grew: bool) -> None:
        if not grew:
            return
        sizes = {}
        for index, parameter in enumerate(owner.fsdp_params):
            if tensors := units.state_tensors(optimizer, parameter.sharded_param).values():
                # A DTensor's size is that over all ranks, of which tensor parallelism would still take its share.
                whole = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
                whole = whole * parameter._orig_size.numel() // max(parameter.sharded_param.numel(), 1)
                held = sum(map(units.local_bytes, tensors))
                plain = all(type(getattr(tensor, "_local_tensor", None)) is torch.Tensor for tensor in tensors)
                sizes[index] = Sizes(held, whole if plain else held * self.shards)
        self.measured_state(sizes)

    def note_full_gradients(self, owner: Any) -> None:
        for parameter in owner.fsdp_params:
            full = getattr(parameter, "_unsharded_param", None)
            gradient = None if full is None else full.grad
            _give(gradient, _agent.CATEGORY_UNSHARDED_GRADIENT, parameter)
            # Some releases keep the sum apart while gradients accumulate.
            _give(vars(parameter).get("unsharded_accumulated_grad"), _agent.CATEGORY_UNSHARDED_GRADIENT, parameter)

    def note_sharded_gradients(self, group: Any) -> None:
        having = [parameter for parameter in group.fsdp_params if parameter.sharded_param.grad is not None]
        for parameter in having:
            _give(parameter.sharded_param.grad, _agent.CATEGORY_GRADIENT, parameter)
        if len(having) > self.gradient_count:
            self.gradient_count = len(having)
            self.measured("gradient", units.add_up(_sizes(each, each.sharded_param.grad) for each in having))


class _Running(threading.local):
    """The collectives' functions are not told whose they are."""

    unit: _Group | None = None
    scattered = (0, 0)  # the device and bytes of the latest reduce-scatter's input


_running = _Running()


def _name_shards(group: Any) -> None:
    for parameter in group.fsdp_params:
        empty = not parameter.sharded_size.numel()  # then it is all padding
        _give(parameter._sharded_param_data if empty else parameter.sharded_param, _agent.CATEGORY_PARAMETER, parameter)


def _sharding(_: Any, whole: torch.Tensor, module_info: Any, *rest: object) -> None:
    """The whole parameter is about to be freed, maybe before anything showed what it was."""
    _agent.role(whole, _agent.CATEGORY_PARAMETER, module_info.module, module_info.param_name)


def _watch_forward(state_class: type, hook: str) -> None:
    def before(state: Any, *_: object) -> _Group | None:
        groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        if groups[0] is None:
            return None
        units.mark_forward(unit := _Group.of(groups[0]), "before", hook)
        return unit

    def after(unit: _Group | None, _: object, error: BaseException | None) -> None:
        if unit and error is None:
            units.mark_forward(unit, "after", hook)

    watch(state_class, f"_{hook}_forward", before, after, needed_for="FSDP's states")


def _set_up(group: Any, _: None, error: BaseException | None) -> None:
    """Lazy initialisation may pad or pin the shards anew."""
    if error is None:
        _name_shards(group)


def _unsharding(group: Any, *_: object) -> None:
    _running.unit = _Group.of(group)


def _gathered(_: object, result: Any, error: BaseException | None) -> None:
    if result is not None and (unit := _running.unit):
        output = result.all_gather_output
        units.give_ranges(output, _agent.CATEGORY_ALL_GATHER, unit.whole)
        unit.collective("all_gather", units.device_number(output), output.nbytes)


def _name_full_parameters(group: Any) -> None:
    if group.is_unsharded:
        return
    for parameter in group.fsdp_params:
        full = getattr(parameter, "_unsharded_param", None)
        parts = parameter.all_gather_outputs + getattr(parameter, "_unsharded_inner_tensors", [])
        for tensor in [full] if type(full) is torch.nn.Parameter else parts:
            _give(tensor, _agent.CATEGORY_UNSHARDED_PARAMETER, parameter)


def _waited(group: Any, _: None, error: BaseException | None) -> None:
    """Memory often runs out just here, with some of the parameters allocated."""
    if error is not None:
        _name_full_parameters(group)


def _partly_resharded(group: Any, _: None, error: BaseException | None) -> None:
    """reshard_after_forward=N keeps a second, larger shard until the backward pass."""
    for parameter in group.fsdp_params if error is None else ():
        _give(parameter._sharded_post_forward_param_data, _agent.CATEGORY_UNSHARDED_PARAMETER, parameter)


def _begin_pre_backward(group: Any, *_: object) -> _Group | None:
    if group._training_state.name == "PRE_BACKWARD":  # it is called for each of the unit's outputs
        return None
    (unit := _Group.of(group)).state("before_pre_backward")
    return unit


def _begin_post_backward(group: Any, *_: object) -> Any:
    unit = _running.unit = _Group.of(group)
    unit.note_full_gradients(group)
    unit.state("before_post_backward")
    return group


def _filling_scatter_input(_: object, buffer: torch.Tensor, shards: int, *rest: object) -> None:
    _running.scattered = (units.device_number(buffer), buffer.nbytes)
    if shards > 1 and _running.unit:  # with one shard, this becomes the gradient itself
        units.give_ranges(buffer, _agent.CATEGORY_REDUCE_SCATTER, _running.unit.whole)


def _reduced(_: object, result: Any, error: BaseException | None) -> None:
    unit = _running.unit
    if error is None and unit and unit.shards > 1:
        if isinstance(result, tuple) and len(result) > 2:  # the buffer is returned, and a user's code may fill it
            _filling_scatter_input(None, result[0], unit.shards)
        unit.collective("reduce_scatter", *_running.scattered)


def _end_post_backward(group: Any, _: None, error: BaseException | None) -> None:
    if error is not None:
        return
    unit = _Group.of(group)
    if group.reduce_grads:
        unit.note_sharded_gradients(group)
    else:
        unit.note_full_gradients(group)  # they may just have been cast
    if group._partial_reduce_output is not None:  # HSDP: scattered, and waiting for the all-reduce
        units.give_ranges(group._partial_reduce_output, _agent.CATEGORY_GRADIENT, unit.whole)
    unit.state("after_post_backward")


def install(module: ModuleType) -> None:
    group = module.FSDPParamGroup
    groups = sys.modules[group.__module__]
    collectives = sys.modules[groups.foreach_all_gather.__module__]
    states, counts = "FSDP's states", "FSDP's collectives"
    _watch_forward(module.FSDPState, "pre")
    _watch_forward(module.FSDPState, "post")
    watch(groups.FSDPParam, "__init__", _sharding)
    watch(group, "__init__", after=_set_up)
    watch(group, "lazy_init", after=_set_up)
    watch(group, "unshard", _unsharding, needed_for=counts)
    watch(collectives, "foreach_all_gather", after=_gathered, needed_for=counts)
    watch(group, "_to_unsharded", _name_full_parameters, needed_for="FSDP's unsharded parameters")
    watch(group, "wait_for_unshard", after=_waited)
    watch(group, "_to_sharded_post_forward", after=_partly_resharded)
    watch(group, "pre_backward", _begin_pre_backward, units.end_pre_backward, needed_for=states)
    watch(group, "post_backward", _begin_post_backward, _end_post_backward, needed_for=states)
    watch(collectives, "foreach_reduce_scatter_copy_in", _filling_scatter_input)
    watch(collectives, "foreach_reduce", after=_reduced, needed_for=counts)
