"""Hooks for fully_shard(), whose unit is an FSDPParamGroup of FSDPParams."""

import sys
import threading
from types import ModuleType
from typing import Any, cast

import torch

from memcap import _agent
from memcap.distributed import units
from memcap.distributed.hooks import Watcher, watch
from memcap.distributed.units import Sizes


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
        self.repeated = False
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


def _unit(group: Any) -> _Group:
    unit = units.known.get(group)
    if unit is None:
        unit = units.known[group] = _Group(group)
    return cast(_Group, unit)


def _name_shards(group: Any, *_: Any) -> None:
    for parameter in group.fsdp_params:
        empty = not parameter.sharded_size.numel()  # then it is all padding
        _give(parameter._sharded_param_data if empty else parameter.sharded_param, _agent.CATEGORY_PARAMETER, parameter)


def _sharding(_parameter: Any, param: torch.Tensor, module_info: Any, *_: Any, **__: Any) -> None:
    """The whole parameter is about to be freed, before any pass could show what it was."""
    _agent.role(param, _agent.CATEGORY_PARAMETER, module_info.module, module_info.param_name)


def _created(_result: None, group: Any, *_: Any, **__: Any) -> None:
    _name_shards(group)


def _forward_watcher(when: str, hook: str) -> Watcher:
    def watcher(*arguments: Any, **_: Any) -> None:
        state = arguments[when == "after"]
        groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        if groups[0] is not None and (name := units.forward_state(when, hook)):
            _unit(groups[0]).state(name)

    return watcher


def _unsharding(group: Any, *_: Any, **__: Any) -> None:
    _running.unit = _unit(group)


def _buffer(tensor: torch.Tensor, category: int, unit: _Group) -> None:
    units.give_ranges(tensor, category, [units.Range(unit.module, 0, 0, 0)])


def _gathered(result: Any, *_: Any, **__: Any) -> None:
    if result is not None and (unit := _running.unit):
        output = result.all_gather_output
        _buffer(output, _agent.CATEGORY_ALL_GATHER, unit)
        unit.collective("all_gather", units.device_number(output), output.nbytes)


def _name_full_parameters(group: Any, *_: Any) -> None:
    if group.is_unsharded:
        return
    for parameter in group.fsdp_params:
        full = getattr(parameter, "_unsharded_param", None)
        parts = parameter.all_gather_outputs + getattr(parameter, "_unsharded_inner_tensors", [])
        for tensor in [full] if type(full) is torch.nn.Parameter else parts:
            _give(tensor, _agent.CATEGORY_UNSHARDED_PARAMETER, parameter)


def _partly_resharded(_result: None, group: Any) -> None:
    """reshard_after_forward=N keeps a second, larger shard until the backward pass."""
    for parameter in group.fsdp_params:
        _give(parameter._sharded_post_forward_param_data, _agent.CATEGORY_UNSHARDED_PARAMETER, parameter)


def _before_pre_backward(group: Any, *_: Any, **__: Any) -> None:
    unit = _unit(group)
    unit.repeated = group._training_state.name == "PRE_BACKWARD"  # it is called for each of the unit's outputs
    if not unit.repeated:
        unit.state("before_pre_backward")


def _after_pre_backward(_result: None, group: Any, *_: Any, **__: Any) -> None:
    if not (unit := _unit(group)).repeated:
        unit.state("after_pre_backward")


def _before_post_backward(group: Any, *_: Any, **__: Any) -> None:
    unit = _running.unit = _unit(group)
    unit.note_full_gradients(group)
    unit.state("before_post_backward")


def _filling_scatter_input(_gradients: Any, reduce_scatter_input: torch.Tensor, world_size: int, *_: Any) -> None:
    _running.scattered = (units.device_number(reduce_scatter_input), reduce_scatter_input.nbytes)
    if world_size > 1 and _running.unit:  # with one shard, this becomes the gradient itself
        _buffer(reduce_scatter_input, _agent.CATEGORY_REDUCE_SCATTER, _running.unit)


def _reduced(result: tuple[Any, ...], *_: Any, **__: Any) -> None:
    unit = _running.unit
    if unit and unit.shards > 1:
        if isinstance(result[0], torch.Tensor):  # newer releases may fill it by a function of the user's
            _filling_scatter_input(None, result[0], unit.shards)
        unit.collective("reduce_scatter", *_running.scattered)


def _after_post_backward(_result: None, group: Any, *_: Any, **__: Any) -> None:
    unit = _unit(group)
    if group.reduce_grads:
        unit.note_sharded_gradients(group)
    else:
        unit.note_full_gradients(group)  # they may just have been cast
    if group._partial_reduce_output is not None:  # HSDP: scattered, and waiting for the all-reduce
        _buffer(group._partial_reduce_output, _agent.CATEGORY_GRADIENT, unit)
    unit.state("after_post_backward")


def install(module: ModuleType) -> None:
    state, group = module.FSDPState, module.FSDPParamGroup
    groups = sys.modules[group.__module__]
    collectives = sys.modules[groups.foreach_all_gather.__module__]
    states, counts, roles = "FSDP's states", "FSDP's collectives", "FSDP's unsharded parameters"
    for hook in ("pre", "post"):
        before, after = _forward_watcher("before", hook), _forward_watcher("after", hook)
        watch(state, f"_{hook}_forward", before=before, after=after, needed_for=states)
    watch(groups.FSDPParam, "__init__", before=_sharding)
    watch(group, "__init__", after=_created)
    watch(group, "unshard", before=_unsharding, needed_for=counts)
    watch(groups, "foreach_all_gather", after=_gathered, needed_for=counts)
    watch(group, "_to_unsharded", before=_name_full_parameters, needed_for=roles)
    watch(group, "wait_for_unshard", failed=_name_full_parameters)
    watch(group, "_to_sharded_post_forward", after=_partly_resharded)
    watch(group, "pre_backward", before=_before_pre_backward, after=_after_pre_backward, needed_for=states)
    watch(group, "post_backward", before=_before_post_backward, after=_after_post_backward, needed_for=states)
    watch(collectives, "foreach_reduce_scatter_copy_in", before=_filling_scatter_input)
    watch(groups, "foreach_reduce", after=_reduced, needed_for=counts)
