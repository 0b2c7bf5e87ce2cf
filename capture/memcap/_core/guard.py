"""Our own failure is a warning, and never an exception in the user's program. Dynamo never sees our functions."""

import contextlib
import os
import signal
import traceback
from collections.abc import Iterator
from typing import Any

from memcap import _agent
from memcap._core import current

_dynamo: Any = None


def install() -> None:
    """Once PyTorch is there."""
    global _dynamo
    import torch

    current.is_compiling = getattr(torch.compiler, "is_compiling", bool)
    _dynamo = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    _agent.install_guard(getattr(_dynamo, "set_eval_frame", None), judge)


def judge(error: BaseException, warn: bool) -> bool:
    """Whether the exception is the program's own, because one of its signal handlers raised it. If not, maybe warn."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if frames:
        handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
        if any(frame.f_code in handlers for frame, _ in frames):
            return True
    if warn:
        place = f"{os.path.basename(frames[-1][0].f_code.co_filename)}:{frames[-1][1]}" if frames else "the agent"
        _agent.warn(
            f"warning.failure.{place}",
            f"a hook failed, so some names or categories may be missing: {type(error).__name__} in {place}: {error}",
        )
    return False


@contextlib.contextmanager
def placing(what: str) -> Iterator[None]:
    """`what` is the plural that the trace will lack if the block fails."""
    try:
        yield
    except Exception as error:
        if judge(error, False):
            raise
        key = "warning.hook." + what.replace(" ", "_")
        _agent.warn(key, f"{what} are not recorded: a hook cannot be placed ({type(error).__name__}: {error})")


def skip_frame(function: Any, recursive: bool = False) -> None:
    """Never compile a frame of this function; with `recursive`, nor of what it calls, where the release can do that.

    Dynamo still traces into the function from a frame that it does compile.
    """
    if hasattr(_dynamo, "set_code_exec_strategy"):
        actions = _dynamo._FrameAction
        strategy = _dynamo._FrameExecStrategy(actions.SKIP, actions.SKIP if recursive else actions.DEFAULT)
        _dynamo.set_code_exec_strategy(function.__code__, strategy)
    elif _dynamo is not None:
        _dynamo.skip_code(function.__code__)
