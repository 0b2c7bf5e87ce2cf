"""Who this process is, and how its children end."""

import ctypes
import os
import platform
import site
import sys
import sysconfig
from types import ModuleType
from typing import Any

import torch

from memcap import _agent
from memcap._core import guard, instrument, state
from memcap._core.imports import when_imported
from memcap._hooks import tree

# The first variable that is set counts: torchrun's and its imitators', then MPI's, then Slurm's.
_VARIABLES = {
    "rank": ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"),
    "local_rank": ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"),
    "world_size": ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"),
    "attempt": ("TORCHELASTIC_RESTART_COUNT",),
}


def install() -> None:
    with guard.placing("DataLoader workers"):
        instrument.bracket(torch.utils.data._utils.worker._worker_loop, _worker_began)
    when_imported("torch.distributed.distributed_c10d", _hook_process_groups)
    when_imported("subprocess", lambda module: instrument.bracket(module.Popen._handle_exitstatus, after=_waited))
    for name in "multiprocessing.popen_fork", "multiprocessing.popen_forkserver":
        when_imported(name, lambda module: instrument.bracket(module.Popen.poll, _polling, _waited))
    when_imported("multiprocessing.process", lambda module: instrument.bracket(module.BaseProcess.run, after=_ran))


def begin() -> None:
    _agent.fact("version.python", platform.python_version())
    _agent.fact("version.torch", str(torch.__version__))
    _agent.fact("version.cuda", torch.version.cuda or "")
    _agent.fact("library_paths", "\n".join(_library_paths()))
    if hasattr(ctypes.CDLL(None), "memcap_stand_in"):  # in the global scope, so it comes before the real runtime
        _agent.fact("stand_in", "1")
    if "compile_worker" in os.path.dirname(sys.argv[0] if sys.argv else ""):
        _agent.fact("worker", "1")
    _describe_rank()


def end() -> None:
    """How this process ends is for memcap to see."""


def _library_paths() -> list[str]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(torch.__file__)]
    folders += [folder for folder in sys.path if os.path.basename(folder) in ("site-packages", "dist-packages")]
    return list(dict.fromkeys(folder for folder in folders if os.path.isdir(folder)))


def _describe_rank() -> None:
    for key, names in _VARIABLES.items():
        value = next((os.environ[name] for name in names if os.environ.get(name, "").isdigit()), None)
        if value is not None:
            _agent.fact(key, value)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        _describe_group(torch.distributed.group.WORLD)


def _describe_group(group: Any) -> None:
    _agent.fact("rank", str(group.rank()))
    _agent.fact("world_size", str(group.size()))


def _hook_process_groups(module: ModuleType) -> None:
    def joined(group: Any, *_: object) -> None:
        if hasattr(group, "rank") and state.wake():
            _describe_rank()  # a launcher such as Lightning sets the variables after the process has started
            _describe_group(group)

    instrument.bracket(module._update_default_pg, after=joined)


def _worker_began(*_: object) -> None:
    """A spawned worker has a recording already. A forked one never gets one."""
    if _agent.is_dormant():
        _agent.stop(False)
    _agent.fact("worker", "1")


def _polling(child: Any, *_: object) -> Any:
    return child if child.returncode is None else None


def _waited(child: Any, *_: object) -> None:
    if child is not None and child.returncode is not None:
        _agent.child_ended(child.pid, child.returncode)


def _ran(_: object, __: object, error: BaseException | None) -> None:
    """multiprocessing catches a child's exception, and leaves by os._exit(). PyTorch's spawn turns it into an exit."""
    state.note_exception(error.__context__ if isinstance(error, SystemExit) else error)
    tree.refresh()
