"""DDP's buckets count as gradients. Python cannot reach them, so they are known by when they are allocated."""

from types import ModuleType
from typing import Any

from memcap import _agent
from memcap._core.instrument import watch


def _claim(model: Any, births: list[tuple[int, int, int]]) -> None:
    """The buckets come first, and hold as much as the gradients. Inputs and small tables may follow."""
    ignored = model.parameters_to_ignore
    left = sum(
        parameter.numel() * parameter.element_size()
        for name, parameter in model.module.named_parameters()
        if parameter.requires_grad and name not in ignored
    )
    module = _agent.module_id(model.module)
    values = (_agent.CATEGORY_GRADIENT, 0, _agent.string("DDP bucket"))
    for device, address, size in births:
        if left > 0:  # a role of size 0 leaves gradients that are views of the bucket to their own modules
            _agent.emit(_agent.EVENT_ROLE, device=device, subject=module, address=address, values=values)
        left -= size


def _building(model: Any, *_: object) -> Any:
    _agent.births_begin()
    return model


def _built(model: Any, _: None, error: BaseException | None) -> None:
    births = _agent.births_end()
    if error is not None:
        return
    _agent.fact("ddp.bucket_view", str(int(model.gradient_as_bucket_view)))
    if not getattr(model, "lazy_bucket_allocation", False):
        _claim(model, births)
    elif not model.gradient_as_bucket_view:
        _agent.warn("warning.ddp", "DDP allocates its buckets in the backward pass, so they count as temporary.")


def _may_rebuild(model: Any, *_: object) -> Any:
    """DDP makes its buckets anew, once, in the order in which the first pass produced the gradients."""
    return None if model._has_rebuilt_buckets or getattr(model, "lazy_bucket_allocation", False) else _building(model)


def _maybe_rebuilt(model: Any, *_: object) -> None:
    if model is not None:
        births = _agent.births_end()
        if model._has_rebuilt_buckets:
            _claim(model, births)


def install(module: ModuleType) -> None:
    wrapper = module.DistributedDataParallel
    watch(wrapper, "_ddp_init_helper", _building, _built, needed_for="DDP's buckets")
    watch(wrapper, "_pre_forward", _may_rebuild, _maybe_rebuilt, needed_for="DDP's buckets")
