"""What Python can reach of what was there before the recording began: tensors, modules and optimizers."""

import gc
from collections.abc import Iterator

import torch

from memcap import _agent
from memcap._hooks import cuda, training, tree


def record() -> None:
    blocks: list[tuple[int, int, int]] = []
    is_cuda_listed = cuda.lists_its_blocks()
    optimizers = []
    # By type alone: isinstance() would ask lazy proxies for their __class__, and make them load or warn.
    kinds = torch.Tensor, torch.nn.Module, torch.optim.Optimizer
    everything = gc.get_objects()
    wanted = {kind for kind in set(map(type, everything)) if issubclass(kind, kinds)}
    for thing in [thing for thing in everything if type(thing) in wanted] if wanted else ():
        if isinstance(thing, torch.Tensor):
            blocks += _unlisted_blocks(thing, is_cuda_listed)
        elif isinstance(thing, torch.optim.Optimizer):
            optimizers.append(thing)
        elif not _is_compilers_graph(thing):
            tree.track(thing)
    for device, address, size in dict.fromkeys(blocks):
        _agent.emit(_agent.EVENT_ALLOCATE, device=device, flags=_agent.MEMORY_PREEXISTING, address=address, size=size)
    tree.settle()
    for optimizer in optimizers:
        if "param_groups" in vars(optimizer):
            training.track(optimizer)
            training.record_roles(optimizer)


def _is_compilers_graph(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.fx.GraphModule) and (
        hasattr(module, "compile_subgraph_reason") or not any(True for _ in module.parameters())
    )


def _unlisted_blocks(tensor: torch.Tensor, is_cuda_listed: bool) -> Iterator[tuple[int, int, int]]:
    """Only the caching allocator keeps a list. Other blocks are found through the tensors that Python can reach."""
    for part in tensor, tensor.grad if tensor.is_leaf else None:
        place = _agent.locate(part)
        if place and (place[3] if place[0] == _agent.DEVICE_CPU else not is_cuda_listed):
            yield place[:3]
