"""The part of the CUDA hooks that only Python can see: the allocator's settings, its pools and its older blocks."""

import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import Any

import torch

from memcap import _agent
from memcap._core import current, guard, instrument, state
from memcap._hooks import allocator_settings

_MOST_CHANGES_KNOWN = 64
_pools: dict[object, int] = {(0, 0): 0}
_pool_numbers = itertools.count(1)
_open_pools = threading.local()
_settings: allocator_settings.Settings | None = None  # in force, once CUDA has begun
_first_text: str | None = None
_keys_set: set[str] = set()
_changes: dict[tuple[str, str], allocator_settings.Settings] = {}  # from the settings before, and a setter's text
_fractions: dict[int, float] = {}


def install() -> None:
    if not torch.version.cuda:
        return
    _agent.install_cuda(_backend(), state.wake)
    # The allocator reads its settings on first use, so a script may set them after importing torch.
    torch.cuda._lazy_call(_agent.unseen(_describe))
    with guard.placing("changes to the allocator's settings"):
        for name in "_accelerator_setAllocatorSettings", "_cuda_cudaCachingAllocator_set_allocator_settings":
            _watch(name, _settings_changed)
        _watch("_cuda_setMemoryFraction", _fraction_changed)
    with guard.placing("private pools"):
        for name in "ToPool", "CurrentThreadToPool", "CurrentStreamToPool":
            _watch("_cuda_beginAllocate" + name, _pool_entered)
        for name in "ToPool", "CurrentStreamToPool":
            _watch("_cuda_endAllocate" + name, _pool_left)
        instrument.bracket(torch.cuda.CUDAGraph.capture_begin, _capture_begins, _capture_began)
        instrument.bracket(torch.cuda.CUDAGraph.capture_end, after=_capture_ended)


def begin() -> None:
    if not torch.version.cuda:
        return
    _describe()
    if torch.cuda.is_initialized() and torch._C._cuda_getAllocatorBackend() == "native":
        with guard.placing("tensors from before the recording"):
            for segment in torch.cuda.memory_snapshot():
                _record_segment(segment)


def end() -> None:
    check_variables()


def _describe() -> None:
    _agent.fact("allocator.backend", torch._C._cuda_getAllocatorBackend())
    if not torch.cuda._initialized and not _is_initializing():
        return
    with guard.placing("the allocator's settings"):
        _describe_allocator()
    backend = _backend()
    if backend == _agent.CUDA_CACHING:
        return
    _agent.install_cuda(backend, state.wake)
    cause = "the cudaMallocAsync backend" if backend == _agent.CUDA_ASYNC else "PYTORCH_NO_CUDA_MEMORY_CACHING"
    _agent.warn(
        "inexact.backend",
        f"{cause} bypasses PyTorch's caching allocator, so CUDA sizes are as requested, reserved memory and segments "
        "are not recorded, and there are no totals to check the trace against",
    )


def lists_its_blocks() -> bool:
    """Whether begin() could ask the allocator for all that is live."""
    return not torch.version.cuda or _backend() == _agent.CUDA_CACHING


def check_variables() -> None:
    """Say so if the environment asks for a setting that is not in force. It asks PyTorch nothing."""
    if _settings is not None:
        in_force = {**_settings, allocator_settings.FRACTION: str(min(_fractions.values(), default=1))}
        _agent.fact("warning.allocator", allocator_settings.complaint(in_force, _first_text or "", _keys_set))


def _pool_number(pool: object) -> int:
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
        if not current.is_compiling():
            tell(*arguments, *keywords.values())
        return result

    for home in torch._C, torch.cuda.memory:
        if getattr(home, name, None) is function:
            setattr(home, name, watched)


def _describe_allocator() -> None:
    global _first_text
    if torch._C._cuda_getAllocatorBackend() != "native":
        return
    if _settings is None:
        _ask_fractions()
    settings, text = allocator_settings.ask(_settings or {})
    if _first_text is None:
        _first_text = text
        if text != allocator_settings.variable_text():  # it may be from a setter that ran before we watched
            _keys_set.update(allocator_settings.parse(text))
    _note_settings(settings)
    for device, fraction in _fractions.items():
        if fraction < 1:
            _fraction_changed(fraction, device)
    check_variables()


def _ask_fractions() -> None:
    """Some releases make a device current when they are asked about it, which would give it a context."""
    ask = getattr(torch._C, "_cuda_getMemoryFraction", None)
    if ask is None:
        return
    devices = range(torch.cuda.device_count())
    used = [device for device in devices if torch._C._cuda_hasPrimaryContext(device)]
    if _is_initializing() or not used:  # nothing has given one device a fraction of its own yet
        _fractions.update(dict.fromkeys(devices, ask(torch._C._cuda_getDevice())))
        return
    for device in used:
        with torch.cuda.device(device):
            _fractions[device] = ask(device)


def _note_settings(settings: allocator_settings.Settings) -> None:
    global _settings
    _settings = settings
    text = allocator_settings.as_text(settings)
    _agent.fact("allocator.settings", text)
    _agent.record("allocator", {"settings": text})


def _settings_changed(text: str) -> None:
    """Some programs switch back and forth in every step, so each change is asked about only once."""
    global _first_text
    if _first_text is None:
        _first_text = allocator_settings.variable_text()
    _keys_set.update(allocator_settings.parse(text))
    if _settings is None:
        return
    change = allocator_settings.as_text(_settings), text
    if change not in _changes:
        if len(_changes) == _MOST_CHANGES_KNOWN:
            _changes.clear()
        _changes[change] = allocator_settings.ask(_settings)[0]
    if _changes[change] != _settings:
        _note_settings(_changes[change])


def _fraction_changed(fraction: float, device: int) -> None:
    _fractions[device] = fraction
    total = torch.cuda.get_device_properties(device).total_memory
    limit = max(int(fraction * total), 1) if fraction < 1 else 0
    _agent.fact(f"cuda:{device}.limit", str(limit or ""))
    _agent.record("allocator", {"device": device + _agent.DEVICE_FIRST_CUDA, "limit": limit})


def _pool_entered(_: int, pool: tuple[int, int]) -> None:
    _open_pools.__dict__.setdefault("numbers", []).append(_pool_number(tuple(pool)))
    _agent.use_pool(_open_pools.numbers[-1])


def _pool_left(*_: object) -> None:
    _open_pools.numbers = getattr(_open_pools, "numbers", [])[:-1]
    _agent.use_pool(_open_pools.numbers[-1] if _open_pools.numbers else 0)


def _capture_begins(graph: object, pool: Any = None, *_: object) -> int:
    """A graph that is given no pool gets one of its own, whose id it tells only when the capture is over."""
    pool = getattr(pool, "id", pool)
    _open_pools.captured = _pool_number(tuple(pool)) if pool else next(_pool_numbers)
    return int(_open_pools.captured)


def _capture_began(number: int, _: object, error: BaseException | None) -> None:
    if error is None:
        _agent.use_pool(number, torch.cuda.current_stream().cuda_stream)


def _capture_ended(graph: Any, _: object, error: BaseException | None) -> None:
    _agent.use_pool(0, 0)
    if error is None and hasattr(_open_pools, "captured"):
        _pools.setdefault(tuple(graph.pool()), _open_pools.captured)


def _record_segment(segment: dict[str, Any]) -> None:
    device, address = segment["device"] + _agent.DEVICE_FIRST_CUDA, segment["address"]
    stream, old = _agent.stream_id(segment["stream"]), _agent.MEMORY_PREEXISTING
    _agent.emit(
        _agent.EVENT_SEGMENT_ADD,
        device=device,
        flags=old | (_agent.MEMORY_EXPANDABLE if segment.get("is_expandable") else 0),
        subject=stream,
        address=address,
        size=segment["total_size"],
        values=(_pool_number(tuple(segment.get("segment_pool_id", (0, 0)))),),
    )
    for block in segment["blocks"]:
        if block["state"] == "active_allocated":
            values = 0, 0, block["requested_size"]
            _agent.emit(
                _agent.EVENT_ALLOCATE,
                device=device,
                flags=old,
                subject=stream,
                address=address,
                size=block["size"],
                values=values,
            )
        address += block["size"]
