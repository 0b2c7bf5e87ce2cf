"""Learns how PyTorch lays out a tensor, and hooks the CPU allocator."""

import contextlib

import torch

from memcap import _agent
from memcap._core import guard
from memcap._hooks import existing, training


def install() -> None:
    with guard.placing("roles and modules' inputs"):
        _calibrate()
    with contextlib.suppress(Exception):  # without it, the same facts are only slower to read
        _calibrate_autograd()
    _agent.install_cpu(training.record_after_failure)
    if not _agent.cpu_hook_works(lambda: torch.UntypedStorage(1, device="cpu")):
        _agent.warn("inexact.cpu", f"CPU tensors are not recorded: PyTorch {torch.__version__}'s allocator is silent")


def begin() -> None:
    with guard.placing("tensors from before the recording"):
        existing.record()


def end() -> None:
    """Each block was recorded as it came and went."""


def _calibrate() -> None:
    """Runs before the allocator is hooked, so that the sample is in no trace."""
    with torch._C._DisableTorchDispatch():
        sample = torch.empty(977, dtype=torch.bfloat16, device="cpu").as_strided((3, 5), (7, 1), 313)
    storage = sample.untyped_storage()
    for dtype in [value for value in vars(torch).values() if type(value) is torch.dtype]:
        _agent.define_dtype(dtype, str(dtype).removeprefix("torch."), dtype.itemsize)
    figures = sample._cdata, storage._cdata, storage.data_ptr(), storage.nbytes()
    if not _agent.calibrate(torch._C.TensorBase, sample, *figures):
        raise RuntimeError(f"PyTorch {torch.__version__} lays out its tensors in a way that this memcap does not know")


def _calibrate_autograd() -> None:
    with torch._C._DisableTorchDispatch(), torch.inference_mode(False), torch.enable_grad():
        bare = torch.empty(0, dtype=torch.float64, device="cpu")
        leaf = torch.nn.Parameter(torch.empty_like(bare))
        leaf.grad = bare
        result = leaf.view(0)
    _agent.calibrate_autograd(bare, leaf, result, result.grad_fn)
