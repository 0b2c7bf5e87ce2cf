"""DDP's buckets count as gradients. Python cannot reach them, so they are known by when they are allocated."""

import threading
from types import ModuleType
from typing import Any

import torch

from memcap import _agent
from memcap.distributed.hooks import warn, watch


class _Running(threading.local):
    module = 0  # the id of the model whose wrapper is about to run


_running = _Running()


def _begin(*_: Any, **__: Any) -> None:
    _agent.births_begin()


def _abandon(*_: Any, **__: Any) -> None:
    _agent.births_end()


def _claim(module: int, most_bytes: float) -> None:
    label = _agent.string("DDP bucket")
    for device, address, size in _agent.births_end():
        if most_bytes <= 0:
            return
        most_bytes -= size
        values = (_agent.CATEGORY_GRADIENT, 0, label)  # of size 0, so gradients that are views keep their owners
        _agent.emit(_agent.EVENT_ROLE, device=device, subject=module, address=address, values=values)


def _built(_result: None, model: Any, parameters: list[torch.Tensor], *_: Any, **__: Any) -> None:
    # The buckets come first, and then maybe small tables of which parameters were used.
    _claim(_agent.module_id(model.module), sum(each.numel() * each.element_size() for each in parameters))
    _agent.fact("ddp.bucket_view", str(int(model.gradient_as_bucket_view)))
    if getattr(model, "lazy_bucket_allocation", False) and not model.gradient_as_bucket_view:
        warn("lazy_buckets", "DDP allocates its buckets lazily, in the backward pass, so they count as temporary.")


def _entering(model: Any, *_: Any, **__: Any) -> None:
    _running.module = _agent.module_id(model.module)


def _rebuilt(rebuilt: bool, *_: Any) -> None:
    _claim(_running.module, float("inf") if rebuilt else 0)


def install(module: ModuleType) -> None:
    if not torch.distributed.is_available():
        return
    wrapper, lost = module.DistributedDataParallel, "DDP's buckets"
    watch(wrapper, "_ddp_init_helper", before=_begin, after=_built, failed=_abandon, needed_for=lost)
    watch(wrapper, "_pre_forward", before=_entering)
    watch(
        torch.distributed.Reducer, "_rebuild_buckets", before=_begin, after=_rebuilt, failed=_abandon, needed_for=lost
    )
