"""The memory and the cores that this process may really use."""

import os

from ...model.capacity import Limit
from ...model.units import binary_size
from .cgroup import cpu_quota, find_cgroup
from .node import read_node

JOB_VARIABLES = (
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
    "JOB_ID",
    "_CONDOR_SCRATCH_DIR",
)  # one tells jobs apart


def memory_limit(pid: int | None = None) -> Limit:
    """The tightest of the machine's memory, the cgroup's limit, and what JupyterHub or Slurm announce.

    For another process, only the first two are known.
    """
    cgroup = find_cgroup(f"/proc/{pid or 'self'}/cgroup")
    slurm = _number("SLURM_MEM_PER_NODE") or _number("SLURM_MEM_PER_CPU") * _number("SLURM_CPUS_ON_NODE")
    return _tightest(
        {
            "cgroup": (cgroup and cgroup.limit) or 0,
            "MEM_LIMIT": 0 if pid else _number("MEM_LIMIT"),
            "Slurm job": 0 if pid else slurm * 2**20,
            "machine": read_node()["total"],
        }
    )


def core_limit() -> Limit:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return _tightest(
        {
            "machine": os.cpu_count() or 1,
            "affinity": affinity,
            "cgroup": cpu_quota() or 0,
            "CPU_LIMIT": _number("CPU_LIMIT"),
        }
    )


def _tightest(amounts: dict[str, float]) -> Limit:
    limits = (Limit(max(int(amount), 1), origin) for origin, amount in amounts.items() if amount > 0)
    return min(limits, key=lambda limit: limit.amount)


def _number(variable: str) -> float:
    return binary_size(os.environ.get(variable, "")) or 0
