"""What the optimizers train, from which a run that died in its first step can be sized."""

import collections
from collections.abc import Iterable
from typing import Any

import torch
from torch import optim

from memcap import _agent


def record(optimizers: Iterable[optim.Optimizer]) -> None:
    """For each device, the bytes of the parameters that get gradients, and of the state that is certain to follow."""
    trained: collections.Counter[int] = collections.Counter()
    state: collections.Counter[int] = collections.Counter()
    seen = set()
    for optimizer in optimizers:
        for group in getattr(optimizer, "__dict__", {}).get("param_groups", ()):
            for parameter in group["params"]:
                if id(parameter) in seen or not parameter.requires_grad:
                    continue
                seen.add(id(parameter))
                local = getattr(parameter, "_local_tensor", parameter)
                if type(local) not in (torch.Tensor, torch.nn.Parameter) or not local.is_cuda:
                    continue
                device, size = local.device.index + _agent.DEVICE_FIRST_CUDA, local.numel() * local.element_size()
                trained[device] += size
                state[device] += size * _copies(type(optimizer), group)
    for device, size in trained.items():
        _agent.record("optimizer", {"device": device, "trained": size, "state": state[device]})


def _copies(kind: type, group: dict[str, Any]) -> int:
    """Tensors of a parameter's size. Only PyTorch's own classes are known, as a subclass may keep anything."""
    if kind in (optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam, optim.Adadelta):
        return 2 + bool(group.get("amsgrad"))
    if kind is optim.RMSprop:
        return 1 + bool(group.get("momentum")) + bool(group.get("centered"))
    return int(kind is optim.SGD and bool(group.get("momentum")))
