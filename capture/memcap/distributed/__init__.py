"""Hooks for DDP, FSDP and pipeline schedules. Each is placed only once the program imports what it watches."""

import os

import torch
from memcap.imports import when_imported

from memcap import _agent
from memcap.distributed import ddp, flat_parameters, fully_shard, hooks, pipeline, units

_WATCHED = {
    "torch.nn.parallel.distributed": ddp.install,
    "torch.distributed.fsdp.fully_sharded_data_parallel": flat_parameters.install,
    "torch.distributed.fsdp._fully_shard._fsdp_state": fully_shard.install,
    "torch.distributed._composable.fsdp._fsdp_state": fully_shard.install,  # its place until PyTorch 2.6
    "torch.distributed.pipelining.schedules": pipeline.install,
}

# What lets a report name a host whose trace is missing, and the variables that may hold each.
_CLUSTER_FACTS = {
    "cluster.master": ("MASTER_ADDR",),
    "cluster.nodes": ("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"),
    "cluster.ranks_per_node": ("LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE"),
}

_waiting = dict(_WATCHED)


def install() -> None:
    """Call at the start of each recording."""
    units.forget()
    pipeline.forget()
    for key, variables in _CLUSTER_FACTS.items():
        if value := next(filter(None, map(os.environ.get, variables)), None):
            _agent.fact(key, value)
    while _waiting:
        name, place_hooks = _waiting.popitem()
        when_imported(name, hooks.installer(name, place_hooks))


def before_optimizer_roles(optimizer: torch.optim.Optimizer) -> None:
    """Account for the state of sharded parameters. The first role for a byte wins, so this precedes the plain ones."""
    if units.known:
        hooks.attempt(units.note_optimizer, optimizer)


def before_failure_roles() -> None:
    """Name the full gradients that a failed backward pass left, before they are taken for ordinary ones."""
    if units.known:
        hooks.attempt(units.note_full_gradients)
