"""Gives gradients their roles, at the end of each backward pass.

A scan of every module would be the dearest thing in a step. The optimizers list the same parameters with much less to
read, so the scan is left out while they account for all that changes.
"""

from collections.abc import Iterable

from torch.optim import Optimizer

from memcap import _agent
from memcap._hooks import tree

# In case the counts mislead, and to notice a module that has moved, every so many passes scan anyway.
_THOROUGH_PASSES = 16

_passes = 0
_last_counts = (0, 0, 0)
_optimizers_suffice = True  # no scan has found a role that they missed


def forget() -> None:
    global _passes, _optimizers_suffice
    _passes, _optimizers_suffice = 0, True


def record(optimizers: Iterable[Optimizer]) -> None:
    global _passes, _last_counts, _optimizers_suffice
    if not _optimizers_suffice:
        tree.refresh()
        return
    tree.settle()
    found = sum(_agent.gradient_roles(getattr(optimizer, "param_groups", None)) for optimizer in optimizers)
    made, freed, roles, lasting_freed = _agent.activity()
    counts = found, made - freed, lasting_freed
    if not found or counts != _last_counts or not _passes % _THOROUGH_PASSES:
        tree.refresh()
        _optimizers_suffice = _agent.activity()[2] == roles
    _passes += 1
    _last_counts = counts
