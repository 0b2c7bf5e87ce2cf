"""Hooks for DDP, FSDP and pipeline schedules. Each is placed only once the program imports what it watches."""

import os

from memcap import _agent
from memcap._core.imports import when_imported
from memcap._hooks.distributed import ddp, flat_parameters, fully_shard, pipeline, units

# What lets a report name a host whose trace is missing, and the variables that may hold each.
_CLUSTER_FACTS = {
    "cluster.master": ("MASTER_ADDR",),
    "cluster.nodes": ("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"),
    "cluster.ranks_per_node": ("LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE"),
}


def install() -> None:
    when_imported("torch.nn.parallel.distributed", ddp.install)
    when_imported("torch.distributed.fsdp.fully_sharded_data_parallel", flat_parameters.install)
    when_imported("torch.distributed.fsdp._fully_shard._fsdp_state", fully_shard.install)
    when_imported("torch.distributed._composable.fsdp._fsdp_state", fully_shard.install)  # until PyTorch 2.6
    when_imported("torch.distributed.pipelining.schedules", pipeline.install)


def begin() -> None:
    units.forget()
    pipeline.forget()
    for key, variables in _CLUSTER_FACTS.items():
        if value := next(filter(None, map(os.environ.get, variables)), None):
            _agent.fact(key, value)


def end() -> None:
    """Each unit and stage was recorded when it changed."""
