"""The true size of what is saved for backward: each storage once, and no parameter or buffer under any view."""

from __future__ import annotations

import dataclasses
import itertools

import torch
from torch.multiprocessing.reductions import StorageWeakRef


def _storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    try:
        return getattr(tensor, "_local_tensor", tensor).untyped_storage()
    except (RuntimeError, ValueError):  # sparse, lazy, or wrapped by torch.func
        return None


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


@dataclasses.dataclass(eq=False)
class Tally:
    since: int
    bytes: int = 0


class Activations:
    """Tallies may nest, as module calls do. Storages are held weakly, which keeps their identity but no memory."""

    def __init__(self) -> None:
        self._clock = 0
        self._weights: set[StorageWeakRef] = set()
        self._last_saved: dict[StorageWeakRef, int] = {}
        self._tallies: list[Tally] = []

    def leave_out(self, model: torch.nn.Module) -> None:
        storages = map(_storage_of, itertools.chain(model.parameters(), model.buffers()))
        self._weights.update(StorageWeakRef(storage) for storage in storages if storage is not None)

    def open(self) -> Tally:
        self._clock += 1
        tally = Tally(self._clock)
        self._tallies.append(tally)
        return tally

    def close(self, tally: Tally) -> None:
        self._tallies.remove(tally)

    def count(self, tensor: torch.Tensor) -> None:
        if isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter) or in_backward():
            return
        storage = _storage_of(tensor)
        if storage is None or (key := StorageWeakRef(storage)) in self._weights:
            return
        last = self._last_saved.get(key, 0)
        self._last_saved[key] = self._clock
        for tally in self._tallies:
            if tally.since > last:
                tally.bytes += storage.nbytes()

    def forget(self) -> None:
        self._weights.clear()
        self._last_saved.clear()
