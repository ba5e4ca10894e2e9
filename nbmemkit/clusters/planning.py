"""Checks a request for a cluster and hands it to its back end."""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from typing import Any

from ..model import environment
from ..model.allocators import ALLOCATORS, DEFAULT
from ..model.capacity import SMALLEST_WORKER
from ..model.cluster_plan import ClusterPlan, Request
from ..model.errors import InputError, unknown
from ..model.units import parse_count, parse_size

KINDS = ("local", "slurm", "pbs", "sge", "lsf", "htcondor", "gateway")
_SUBMIT_COMMANDS = {"slurm": "sbatch", "pbs": "qsub", "lsf": "bsub", "htcondor": "condor_submit"}
_OUR_NAMES = {
    "cores": "threads= (per worker)",
    "ncpus": "threads= (per worker)",
    "nthreads": "threads=",
    "threads_per_worker": "threads=",
    "processes": "workers_per_job= (workers are always processes)",
    "n_workers": "workers=",
    "memory_limit": "memory=",
    "worker_class": "plain Dask",
}


def backend_of(kind: str) -> Any:
    """A module with `plan(request)` and `create(plan)`."""
    if kind in ("local", "gateway"):
        from .backends import gateway, local

        return local if kind == "local" else gateway
    from .backends import batch  # it imports dask-jobqueue

    return batch


def kinds_here() -> list[str]:
    """The back ends that this machine seems to have, the likeliest first."""
    import dask

    found = [kind for kind, command in _SUBMIT_COMMANDS.items() if shutil.which(command)]
    found = ["sge" if kind == "pbs" and "SGE_ROOT" in os.environ else kind for kind in found]
    return [*(["gateway"] if dask.config.get("gateway.address", None) else []), *found, "local"]


def make_plan(
    kind: str,
    workers: object,
    threads: object,
    memory: object,
    env: Mapping[str, object] | None,
    adapt: Any,
    allocator: str | None,
    workers_per_job: object,
    backend: Mapping[str, Any],
) -> ClusterPlan:
    if kind not in KINDS:
        raise unknown("kind of cluster", kind, KINDS)
    if allocator is not None and allocator not in ALLOCATORS:
        raise unknown("allocator", allocator, ALLOCATORS)
    for name in backend.keys() & _OUR_NAMES.keys():
        raise InputError(f"{name}= is not taken here; use {_OUR_NAMES[name]}.")
    request = Request(
        kind,
        None if workers is None else parse_count(workers, "workers", least=0),
        None if threads is None else parse_count(threads, "threads"),
        None if memory is None else parse_size(memory, "memory"),
        environment.checked_env(env),
        None if adapt is None else _checked_range(adapt),
        allocator or DEFAULT,
        None if workers_per_job is None else parse_count(workers_per_job, "workers_per_job"),
        dict(backend),
    )
    if request.memory and request.memory < SMALLEST_WORKER:
        raise InputError(f"memory={memory} is too little for a worker to start.", ("--memory", "512MiB"))
    if request.adapt and request.workers is not None:
        raise InputError("Give workers= for a fixed number, or adapt= for a range, not both.")
    if (request.workers_per_job or 1) > 1 and kind in ("local", "gateway"):
        raise InputError(f"workers_per_job= is for batch systems; a {kind} cluster has no jobs.")
    plan: ClusterPlan = backend_of(kind).plan(request)
    return dataclasses.replace(plan, workers=request.adapt[0] if request.adapt else plan.workers)


def _checked_range(adapt: Any) -> tuple[int, int]:
    if not isinstance(adapt, tuple | list) or len(adapt) != 2:
        raise InputError(f"adapt={adapt!r} must be (minimum, maximum) workers.", ("--adapt", "0..4"))
    low, high = parse_count(adapt[0], "the minimum", least=0), parse_count(adapt[1], "the maximum")
    if low > high:
        raise InputError(f"adapt=({low}, {high}) is the wrong way round.", ("--adapt", f"{high}..{low}"))
    return low, high
