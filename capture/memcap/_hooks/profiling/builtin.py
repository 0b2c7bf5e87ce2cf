"""The default hooks. Their attributes mean what finetuning-scheduler's do, so that old numbers compare."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

_PAGE = os.sysconf("SC_PAGE_SIZE")

# The bytes of the non-parameter tensors that were packed, each time and each view anew.
npp_bytes = 0


class ProcessMemory(NamedTuple):
    """In the order of /proc/self/statm, under psutil's names."""

    vms: int
    rss: int
    shared: int
    text: int
    lib: int
    data: int
    dirty: int


def process_memory() -> ProcessMemory:
    with open("/proc/self/statm", "rb", buffering=0) as file:
        return ProcessMemory(*(int(pages) * _PAGE for pages in file.read(256).split()))


def pre_forward(module: torch.nn.Module, args: Any) -> None:
    vars(module).update(rss_pre_forward=process_memory().rss, npp_pre_forward=npp_bytes)


def post_forward(module: torch.nn.Module, args: Any, output: Any) -> None:
    attributes, rss = vars(module), process_memory().rss
    attributes.update(
        rss_post_forward=rss,
        rss_diff=attributes.get("rss_diff", 0) + rss - (attributes.get("rss_pre_forward") or rss),
        npp_post_forward=npp_bytes,
        npp_diff=npp_bytes - attributes.get("npp_pre_forward", 0),
    )


def reset_state(model: torch.nn.Module, attribute_names: Iterable[str]) -> None:
    zeros = dict.fromkeys(attribute_names, 0)
    for module in model.modules():
        vars(module).update(zeros)


def pack(tensor: torch.Tensor) -> torch.Tensor:
    global npp_bytes
    if not isinstance(tensor, torch.nn.Parameter):
        with contextlib.suppress(RuntimeError):  # a sparse tensor has no nbytes
            npp_bytes += tensor.nbytes
    return tensor


def identity(value: Any) -> Any:
    return value
