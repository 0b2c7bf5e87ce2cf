"""Keeps Dynamo away from our functions, without importing it."""

import sys
from typing import Any


def skip_frame(function: Any, recursive: bool = False) -> None:
    """Never compile a frame of this function; with `recursive`, nor of what it calls, where the release can do that.

    Dynamo still traces into the function from a frame that it does compile. Without torch, this does nothing.
    """
    dynamo = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    if dynamo is None:
        return
    if hasattr(dynamo, "set_code_exec_strategy"):
        actions = dynamo._FrameAction
        strategy = dynamo._FrameExecStrategy(actions.SKIP, actions.SKIP if recursive else actions.DEFAULT)
        dynamo.set_code_exec_strategy(function.__code__, strategy)
    else:
        dynamo.skip_code(function.__code__)
