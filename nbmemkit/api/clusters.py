"""`plan_cluster` and `start_cluster`."""

from collections.abc import Mapping
from typing import Any

from ..clusters import environment, sizing
from ..clusters.plan import ClusterPlan
from ..model.errors import unknown
from ..model.units import count, format_size, parse_count, parse_size
from ..probes.limits import core_limit, memory_limit


def plan_cluster(
    kind: str = "local",
    *,
    workers: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    env: Mapping[str, object] | None = None,
    **backend: Any,
) -> ClusterPlan:
    """Decide everything about a cluster, and start nothing."""
    if kind != "local":
        raise unknown("kind of cluster", kind, ["local"])
    limit, cores = memory_limit(), core_limit().amount
    size = sizing.size_locally(
        None if workers is None else parse_count(workers, "workers"),
        None if threads is None else parse_count(threads, "threads"),
        None if memory is None else parse_size(memory, "memory"),
        limit,
        cores,
    )
    full = {**environment.SINGLE_THREADED, **environment.KEEP_READABLE, **environment.checked_env(env)}
    finding = sizing.overcommitted(size, limit)
    note = f"The limits here are {format_size(limit.amount)} ({limit.origin}) and {count(cores, 'core')}."
    return ClusterPlan(kind, *size, full, backend, (finding,) if finding else (), (note,))


def start_cluster(
    kind: ClusterPlan | str = "local", *, timeout: float | str | None = None, **request: Any
) -> Any:
    """Start a cluster from a plan or from `plan_cluster`'s arguments."""
    from ..clusters.starting import start
    from . import frontend

    plan = kind if isinstance(kind, ClusterPlan) else plan_cluster(kind, **request)
    with frontend.current.progress() as progress:
        return start(plan, 120 if timeout is None else float(timeout), progress)
