"""Hooks for torch.distributed.pipelining: which schedule runs, and each microbatch's passes on each stage."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from memcap import _agent
from memcap._core.instrument import watch

_SCHEDULE_NAMES = {"GPipe": "gpipe", "1F1B": "1f1b", "Interleaved1F1B": "interleaved"}

# The stage's index, the name of the work and the microbatch; or None where the call does nothing.
Work = tuple[int, str, int] | None

_recorded: dict[int, dict[str, int | str]] = {}


def forget() -> None:
    _recorded.clear()


def _stages(schedule: Any) -> list[Any]:
    return list(getattr(schedule, "_stages", None) or [schedule._stage])


def _starting_step(schedule: Any, *_: object) -> None:
    name = type(schedule).__name__.lstrip("_").removeprefix("Schedule")
    for stage in _stages(schedule):
        fields: dict[str, int | str] = {
            "stage": stage.stage_index,
            "stages": stage.num_stages,
            "ranks": stage.group_size,
            "microbatches": schedule._n_microbatches,
            "schedule": _SCHEDULE_NAMES.get(name, name),
            "module": _agent.module_id(stage.submod),
        }
        if _recorded.get(stage.stage_index) != fields:
            _recorded[stage.stage_index] = fields
            _agent.record("pipeline.stage", fields)


def _forward(stage: Any, fwd_chunk_id: int, *_: object) -> Work:
    return stage.stage_index, "forward" if stage.has_backward else "evaluate", fwd_chunk_id


def _loss(schedule: Any, stage: Any, output: Any, target_mbs: Any, mb_index: int, *_: object) -> Work:
    return (stage.stage_index, "loss", mb_index) if stage.is_last and schedule._loss_fn is not None else None


def _backward(stage: Any, bwd_chunk_id: int, loss: Any, full_backward: bool = True, *_: object) -> Work:
    name = "backward" if full_backward else "backward_input"
    return (stage.stage_index, name, bwd_chunk_id) if stage.has_backward else None


def _backward_weight(stage: Any, bwd_chunk_id: int, *_: object) -> Work:
    return (stage.stage_index, "backward_weight", bwd_chunk_id) if stage.has_backward else None


def _merge(schedule: Any, *_: object) -> Work:
    return _stages(schedule)[0].num_stages - 1, "merge", 0


def _emit(kind: int, work: Work, flags: int = 0) -> None:
    if work:
        stage, name, microbatch = work
        _agent.emit(kind, flags=flags, subject=stage, values=(_agent.string(name), microbatch))


def _end(work: Work, _: object, error: BaseException | None) -> None:
    _emit(_agent.EVENT_MICROBATCH_END, work, _agent.CALL_FAILED if error else 0)


def _bracket(owner: type, name: str, describe: Callable[..., Work], needed_for: str | None = None) -> None:
    def begin(*parameters: object) -> Work:
        _emit(_agent.EVENT_MICROBATCH_BEGIN, work := describe(*parameters))
        return work

    watch(owner, name, begin, _end, needed_for=needed_for)


def install(module: ModuleType) -> None:
    schedule, stage, lost = module._PipelineSchedule, module._PipelineStageBase, "pipeline microbatches"
    watch(schedule, "_check_inputs", _starting_step, needed_for="pipeline schedules")
    _bracket(stage, "forward_one_chunk", _forward, lost)
    _bracket(stage, "backward_one_chunk", _backward, lost)
    _bracket(stage, "backward_weight_one_chunk", _backward_weight)
    _bracket(schedule, "_maybe_compute_loss", _loss)
    _bracket(schedule, "_merge_outputs", _merge)
