"""Backward passes, optimizers, and what a script says of its own steps and spans."""

import sys
import time
import weakref
from types import FunctionType
from typing import Any

import torch
from torch.optim import Optimizer

from memcap import _agent
from memcap._core import current, guard, instrument, overlays, state
from memcap._hooks import compiled_steps, cuda, gradients, optimized, trained, tree
from memcap._hooks.distributed import units

# The devices are sampled at the end of the first iterations, and then at most this often.
_SAMPLE_SECONDS = 60.0
# Looking at every tensor of an optimizer is dear, so it is left out while the counts say that none can be new. In case
# they mislead, every so many steps look anyway.
_THOROUGH_STEPS = 16
_MARKS = {"step": _agent.EVENT_USER_STEP, "begin": _agent.EVENT_SPAN_BEGIN, "end": _agent.EVENT_SPAN_END}
_STEP_LABEL = "Optimizer.step#"
_UNLIKELY_NUMBER = 0x5EC0_5EC0_5EC0


class _Known:
    """What we keep for each live optimizer."""

    def __init__(self, number: int, reference: "weakref.ref[Optimizer]") -> None:
        self.number = number
        self.reference = reference  # its callback removes this entry
        self.steps = 0
        self.listed = 0  # how many parameters it had when a step last recorded them
        self.has_own_gradients = True  # the last look before a step found some that backward had not left in a module
        self.live_before = self.lasting_freed = 0


_known: dict[int, _Known] = {}  # by id(optimizer)
_stepping: dict[int, _Known] = {}  # by the id of the step's label
_last_id = _steps = _iterations = _made_by_backward = 0
_sampled_at = 0.0


def install() -> None:
    current.note = _agent.unseen(_note_mark)
    with guard.placing("backward passes"):
        # On the engine itself, which Megatron's pipelines call directly.
        _agent.insert_in_method(torch._C._ImperativeEngine.run_backward, _agent.hook(_begin_backward, _end_backward))
    with guard.placing("the modules of backward passes"):
        _hook_engine()
    with guard.placing("optimizer steps"):
        _hook_steps()
        # dill copies this class whole, as it cannot find its module. load_state_dict() ends in the second of these.
        for name in "__init__", "__setstate__":
            instrument.bracket(hooked := overlays.twin(vars(Optimizer)[name]), after=_constructed)
            overlays.cover(Optimizer, name, hooked, on_class=True)
    with guard.placing("steps that GradScaler skips"):
        instrument.bracket(torch.amp.GradScaler._maybe_opt_step, _before_scaled_step, _after_scaled_step)
    compiled_steps.install(_note_unseen_step)


def begin() -> None:
    global _iterations
    _iterations = 0
    _known.clear()
    _stepping.clear()
    gradients.forget()
    compiled_steps.forget()


def end() -> None:
    trained.record(_optimizers())


def track(optimizer: Optimizer, with_stack: bool = False) -> _Known:
    global _last_id
    key = id(optimizer)
    if key not in _known:
        _last_id += 1
        _known[key] = _Known(_last_id, weakref.ref(optimizer, _agent.unseen(lambda _: _known.pop(key, None))))
        name = _agent.string(type(optimizer).__name__)
        _agent.emit(_agent.EVENT_OPTIMIZER, subject=_last_id, values=(name,), stack=with_stack)
        _keep_wrapper_eager(type(optimizer))
        tree.note_optimizer()
    return _known[key]


def record_roles(optimizer: Optimizer) -> None:
    tree.settle()
    units.note_optimizer(optimizer)  # the first role for a byte wins, and FSDP knows its tensors better
    groups, kept = getattr(optimizer, "param_groups", None), getattr(optimizer, "state", None)
    _agent.optimizer_roles(groups if isinstance(groups, list) else [], kept if isinstance(kept, dict) else {})


def record_after_failure() -> None:
    """The program may catch the error and drop the model, and this is our last sight of it."""
    units.note_full_gradients()
    tree.refresh()


def _count_iteration() -> None:
    global _iterations, _sampled_at
    _iterations += 1
    _agent.count_iteration()
    if _iterations <= 2 or time.monotonic() - _sampled_at > _SAMPLE_SECONDS:
        _sampled_at = time.monotonic()
        _agent.sample_devices()
        cuda.check_variables()


def _note_mark(kind: str, name: str) -> None:
    if state.wake():
        _agent.emit(_MARKS[kind], values=(_agent.string(str(name)),), stack=kind == "begin")
        if kind == "step":
            _count_iteration()


def _optimizers() -> list[Optimizer]:
    return [optimizer for known in list(_known.values()) if (optimizer := known.reference()) is not None]


def _failure(error: BaseException | None) -> int:
    return _agent.CALL_FAILED if error else 0


def _hook_engine() -> None:
    sample = torch._C._functions.UndefinedGrad()
    sample._set_sequence_nr(_UNLIKELY_NUMBER)
    if not _agent.install_markers(sample, _UNLIKELY_NUMBER):
        raise RuntimeError(f"the autograd engine of PyTorch {torch.__version__} is not one that this memcap knows")


def _begin_backward() -> bool:
    if current.is_compiling() or not state.wake():
        return False
    _agent.emit(_agent.EVENT_BACKWARD_BEGIN, stack=True)
    return True


def _end_backward(began: bool, _: object, error: BaseException | None) -> None:
    global _made_by_backward
    if not began:
        return
    try:
        # Reentrant checkpointing runs a backward pass for each layer, inside the one that matters.
        if torch._C._current_graph_task_id() == -1:
            if error is None:
                gradients.record(_optimizers())
            else:
                record_after_failure()
            _look_at_silent_optimizers()
            compiled_steps.expect()
            _made_by_backward = _agent.activity()[0]
    finally:
        _agent.emit(_agent.EVENT_BACKWARD_END, flags=_failure(error))


def _look_at_silent_optimizers() -> None:
    """Its steps may run none of our hooks, but its state still deserves its role."""
    for known in list(_known.values()):
        optimizer = None if known.steps else known.reference()
        if optimizer is not None and getattr(optimizer, "state", None):
            record_roles(optimizer)


def _constructed(optimizer: Optimizer, _: object, error: BaseException | None) -> None:
    if state.wake() and (error is None or id(optimizer) in _known):
        track(optimizer, with_stack=True)
        record_roles(optimizer)
        optimized.record(optimizer)


def _hook_steps() -> None:
    """Optimizer puts a wrapper around each class's step(), which labels it for the profiler.

    The wrapper is part of the program's own class, and is pickled with it. So the hooks are on the label.
    """
    inner = [code.co_consts for code in Optimizer.profile_hook_step.__code__.co_consts if hasattr(code, "co_consts")]
    if not any(_STEP_LABEL in constants for constants in inner):
        raise RuntimeError(f"PyTorch {torch.__version__} does not label them as this memcap expects")
    label = torch.autograd.profiler.record_function
    instrument.bracket(label.__enter__, after=_label_entered)
    instrument.bracket(label.__exit__, _label_exiting)


def _keep_wrapper_eager(kind: type) -> None:
    """A compiled step breaks its graph just inside the wrapper, which holds no tensor work to compile."""
    function = getattr(kind, "step", None)
    for _ in range(32):
        if isinstance(function, FunctionType) and _STEP_LABEL in function.__code__.co_consts:
            guard.skip_frame(function)
        if (function := getattr(function, "__wrapped__", None)) is None:
            return


def _label_entered(label: Any, _: object, error: BaseException | None) -> None:
    if error is None and str(label.name).startswith(_STEP_LABEL):
        optimizer = sys._getframe(2).f_locals.get("self")  # past this function and __enter__()
        if isinstance(optimizer, Optimizer) and state.wake():
            _begin_step(optimizer)
            _stepping[id(label)] = track(optimizer)


def _label_exiting(label: object, _: object, error: BaseException | None, *rest: object) -> None:
    known = _stepping.pop(id(label), None)
    if known and (optimizer := known.reference()) is not None:
        compiled_steps.forget()
        _end_step(optimizer, error)


def _note_unseen_step(optimizer: Optimizer) -> None:
    if _stepping:  # the change is that step's own work, as when L-BFGS calls a compiled closure
        return
    _begin_step(optimizer)
    record_roles(optimizer)
    _end_step(optimizer, None)


def _begin_step(optimizer: Optimizer) -> None:
    known = track(optimizer)
    made, freed, roles, _ = _agent.activity()
    if known.has_own_gradients or made != _made_by_backward or not known.steps % _THOROUGH_STEPS:
        record_roles(optimizer)
        known.has_own_gradients = _agent.activity()[2] != roles
    if known.listed != (count := optimized.count(optimizer)):
        known.listed = count
        optimized.record(optimizer)
    known.live_before = made - freed
    _agent.emit(_agent.EVENT_STEP_BEGIN, subject=known.number, stack=True)


def _end_step(optimizer: Optimizer, error: BaseException | None) -> None:
    global _steps
    _steps += 1
    known = track(optimizer)
    made, freed, _, lasting_freed = _agent.activity()
    try:
        is_same = made - freed == known.live_before and lasting_freed == known.lasting_freed
        if not is_same or not known.steps % _THOROUGH_STEPS:
            record_roles(optimizer)
    finally:
        known.steps += 1
        known.lasting_freed = lasting_freed
        _agent.emit(_agent.EVENT_STEP_END, subject=known.number, flags=_failure(error))
    _count_iteration()


def _before_scaled_step(_: object, optimizer: Optimizer, *rest: object) -> tuple[Optimizer, int]:
    return optimizer, _steps


def _after_scaled_step(before: tuple[Optimizer, int], _: object, error: BaseException | None) -> None:
    optimizer, steps_before = before
    if error is not None or _steps != steps_before or not state.wake():
        return
    # Lightning and Accelerate wrap the optimizer that would have stepped.
    while id(optimizer) not in _known and isinstance(getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = optimizer.optimizer
    if not hasattr(type(optimizer).step, "hooked"):  # it lacks Optimizer's wrapper, so silence proves no skip
        _note_unseen_step(optimizer)
        return
    number = track(optimizer).number
    _agent.emit(_agent.EVENT_STEP_BEGIN, subject=number, stack=True)
    _agent.emit(_agent.EVENT_STEP_END, subject=number, flags=_agent.STEP_SKIPPED)
