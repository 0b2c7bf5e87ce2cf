"""Records which tensors each optimizer holds, so that replay can tell the gradients that none of them uses."""

from torch.optim import Optimizer

from memcap import _agent


def _lists(optimizer: Optimizer) -> list[list[object]]:
    groups = getattr(optimizer, "param_groups", None)
    listed = [group.get("params") for group in groups if isinstance(group, dict)] if isinstance(groups, list) else []
    return [parameters for parameters in listed if isinstance(parameters, list)]


def count(optimizer: Optimizer) -> int:
    return sum(map(len, _lists(optimizer)))


def record(optimizer: Optimizer) -> None:
    for parameters in _lists(optimizer):
        for place in map(_agent.locate, parameters):
            _agent.record("optimized", {"device": place[0], "address": place[1]} if place else {})
