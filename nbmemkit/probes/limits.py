"""The memory and the cores that this process may really use."""

import math
import os
from typing import NamedTuple

from .cgroup import cpu_quota, find_cgroup
from .node import read_node

JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")  # one of them names a batch job


class Limit(NamedTuple):
    amount: int
    origin: str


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
    """The variable's value, or 0 if it has none. JupyterHub's own settings allow binary suffixes."""
    text = os.environ.get(variable, "").strip().upper().removesuffix("B").removesuffix("I")
    scale = 1024 ** ("KMGT".index(text[-1]) + 1) if text.endswith(tuple("KMGT")) else 1
    try:
        number = float(text.rstrip("KMGT")) * scale
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0
