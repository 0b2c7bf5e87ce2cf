"""The part of the CUDA hooks that only Python can see: the allocator's settings, and its pools."""

import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import Any

import torch

from memcap import _agent, attach, failures, instrument, marks

_SETTINGS = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
_pools: dict[object, int] = {(0, 0): 0}
_pool_numbers = itertools.count(1)
_open_pools = threading.local()
_settings = ""
_limits: dict[int, int] = {}


def install() -> None:
    if not torch.version.cuda:
        return
    _agent.install_cuda(_backend(), attach.wake)
    # The allocator reads its settings on first use, so a script may set them after importing torch.
    torch.cuda._lazy_call(_agent.unseen(describe))
    with failures.placing("changes to the allocator's settings"):
        for name in "_accelerator_setAllocatorSettings", "_cuda_cudaCachingAllocator_set_allocator_settings":
            _watch(name, _settings_changed)
        _watch("_cuda_setMemoryFraction", _fraction_changed)
    with failures.placing("private pools"):
        for name in "ToPool", "CurrentThreadToPool", "CurrentStreamToPool":
            _watch("_cuda_beginAllocate" + name, _pool_entered)
        for name in "ToPool", "CurrentStreamToPool":
            _watch("_cuda_endAllocate" + name, _pool_left)
        instrument.bracket(torch.cuda.CUDAGraph.capture_begin, _capture_begins, _capture_began)
        instrument.bracket(torch.cuda.CUDAGraph.capture_end, after=_capture_ended)


def describe() -> None:
    if not torch.version.cuda:
        return
    _agent.fact("allocator.settings", _settings or next(filter(None, map(os.environ.get, _SETTINGS)), ""))
    _agent.fact("allocator.backend", torch._C._cuda_getAllocatorBackend())
    for device, limit in _limits.items():
        _agent.fact(f"cuda:{device}.limit", str(limit))
    backend = _backend()
    if backend == _agent.CUDA_CACHING or (not torch.cuda._initialized and not _is_initializing()):
        return
    _agent.install_cuda(backend, attach.wake)
    cause = "the cudaMallocAsync backend" if backend == _agent.CUDA_ASYNC else "PYTORCH_NO_CUDA_MEMORY_CACHING"
    _agent.warn(
        "inexact.backend",
        f"{cause} bypasses PyTorch's caching allocator, so CUDA sizes are as requested, reserved memory and segments "
        "are not recorded, and there are no totals to check the trace against",
    )


def pool_number(pool: object) -> int:
    if pool not in _pools:
        _pools[pool] = next(_pool_numbers)
    return _pools[pool]


def _is_initializing() -> bool:
    return hasattr(torch.cuda._tls, "is_initializing")


def _backend() -> int:
    if torch._C._cuda_getAllocatorBackend() == "cudaMallocAsync":
        return _agent.CUDA_ASYNC
    is_uncached = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") not in ("", "0")
    return _agent.CUDA_UNCACHED if is_uncached else _agent.CUDA_CACHING


def _watch(name: str, callback: Callable[..., None]) -> None:
    """Pass the arguments of each successful call of this C function, if this release has it, to `callback`."""
    function = getattr(torch._C, name, None)
    if function is None:
        return
    tell = _agent.unseen(callback)

    @functools.wraps(function)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        if not marks.is_compiling():
            tell(*arguments, *keywords.values())
        return result

    for home in torch._C, torch.cuda.memory:
        if getattr(home, name, None) is function:
            setattr(home, name, watched)


def _settings_changed(settings: str) -> None:
    global _settings
    _settings = settings
    _agent.fact("allocator.settings", settings)


def _fraction_changed(fraction: float, device: int) -> None:
    _limits[device] = int(fraction * torch.cuda.get_device_properties(device).total_memory)
    _agent.fact(f"cuda:{device}.limit", str(_limits[device]))


def _pool_entered(_: int, pool: tuple[int, int]) -> None:
    _open_pools.__dict__.setdefault("numbers", []).append(pool_number(tuple(pool)))
    _agent.use_pool(_open_pools.numbers[-1])


def _pool_left(*_: object) -> None:
    _open_pools.numbers = getattr(_open_pools, "numbers", [])[:-1]
    _agent.use_pool(_open_pools.numbers[-1] if _open_pools.numbers else 0)


def _capture_begins(graph: object, pool: Any = None, *_: object) -> int:
    """A graph that is given no pool gets one of its own, whose id it tells only when the capture is over."""
    pool = getattr(pool, "id", pool)
    _open_pools.captured = pool_number(tuple(pool)) if pool else next(_pool_numbers)
    return int(_open_pools.captured)


def _capture_began(number: int, _: object, error: BaseException | None) -> None:
    if error is None:
        _agent.use_pool(number, torch.cuda.current_stream().cuda_stream)


def _capture_ended(graph: Any, _: object, error: BaseException | None) -> None:
    _agent.use_pool(0, 0)
    if error is None and hasattr(_open_pools, "captured"):
        _pools.setdefault(tuple(graph.pool()), _open_pools.captured)
