"""The CUDA allocator's settings: what it says is in force, and what the environment asked for in vain."""

import os
import re
from collections.abc import Collection
from typing import Any

import torch

Settings = dict[str, str]

FRACTION = "per_process_memory_fraction"
_OLD_VARIABLE, _NEW_VARIABLE = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
_DIVISIONS = "roundup_power2_divisions"
# The allocator does not tell these, so they come from the texts that it has read. A setter keeps only the first.
_UNTOLD = "large_segment_size_mb", "max_non_split_rounding_mb"
_RESET_BY_SETTERS = "max_split_size_mb", "garbage_collection_threshold", _DIVISIONS, _UNTOLD[1]
_NO_SUCH_POOL = 1 << 60


def parse(text: str) -> Settings:
    return dict(re.findall(r"(\w+):(\[[^]]*\]|[^,]*)", "".join(text.split())))


def as_text(settings: Settings) -> str:
    return ",".join(f"{key}:{value}" for key, value in settings.items())


def ask(before: Settings) -> tuple[Settings, str]:
    """Those that differ from the defaults, and the last text that the allocator read. It needs no context."""
    told = _snapshot()["allocator_settings"]
    text = told.get(_OLD_VARIABLE) or told.get(_NEW_VARIABLE) or ""
    settings = {key: value for key, value in before.items() if key == _UNTOLD[0]}
    settings |= {key: value for key, value in parse(text).items() if key in _UNTOLD}
    if told["expandable_segments"]:
        settings["expandable_segments"] = "True"
    if told["max_split_size"] > 0:
        settings["max_split_size_mb"] = str(told["max_split_size"] >> 20)
    if told["garbage_collection_threshold"]:
        settings["garbage_collection_threshold"] = str(told["garbage_collection_threshold"])
    if any(told[_DIVISIONS].values()):
        settings[_DIVISIONS] = f"[{as_text(told[_DIVISIONS])}]"
    return settings, text


def _snapshot() -> dict[str, Any]:
    """Of a pool that has no blocks, and with no history, as far as this release lets us choose."""
    for arguments in [(_NO_SUCH_POOL, _NO_SUCH_POOL, False)], [(_NO_SUCH_POOL, _NO_SUCH_POOL)]:
        try:
            return torch._C._cuda_memorySnapshot(*arguments)  # type: ignore[arg-type, no-any-return, unused-ignore]
        except (TypeError, RuntimeError):
            continue
    return torch.cuda.memory._snapshot()  # type: ignore[no-any-return, no-untyped-call, unused-ignore]


def variable_text() -> str:
    return os.environ.get(_OLD_VARIABLE, os.environ.get(_NEW_VARIABLE, ""))


def complaint(in_force: Settings, first_text: str, keys_set: Collection[str]) -> str:
    """A sentence about what a variable asks for and does not get; or nothing.

    `in_force` has the fraction too. The allocator began with `first_text`, and the program has set `keys_set` itself.
    """
    for variable in _OLD_VARIABLE, _NEW_VARIABLE:
        text = os.environ.get(variable, "")
        was_read = text == first_text
        lost = {
            key: value
            for key, value in parse(text).items()
            if key not in keys_set and (key in _RESET_BY_SETTERS or not was_read) and _is_lost(key, value, in_force)
        }
        if lost:
            return f"{variable} asks for {as_text(lost)}, which is not in force: {_reason(variable, was_read)}."
    return ""


def _is_lost(key: str, value: str, in_force: Settings) -> bool:
    if key == "expandable_segments":
        return value != in_force.get(key, "False")
    if key == _DIVISIONS:
        return key not in in_force
    if key not in (FRACTION, *_UNTOLD, *_RESET_BY_SETTERS) or not re.fullmatch(r"\d*\.?\d+", value):
        return False
    return abs(float(value) - float(in_force.get(key, 1))) > 1e-6


def _reason(variable: str, was_read: bool) -> str:
    if variable == _NEW_VARIABLE and not hasattr(torch._C, "_accelerator_setAllocatorSettings"):
        return f"PyTorch {torch.__version__} reads only {_OLD_VARIABLE}"
    if was_read:
        return "a later call that set the allocator's settings put it back to its default"
    if variable == _NEW_VARIABLE and _OLD_VARIABLE in os.environ:
        return f"PyTorch does not read it while {_OLD_VARIABLE} is set"
    return "it was set too late, after the allocator had read its settings. Set it before Python starts"
