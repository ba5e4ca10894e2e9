"""Describes the cluster that runs, so that a fix can start another like it. The scheduler is not asked."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..model.capacity import RunningCluster, room_for_workers
from ..probes.system.limits import memory_limit
from .capacity import is_local


def running_cluster(client: Any, names: Mapping[str, object]) -> RunningCluster | None:
    if client is None:
        return None
    line, plan = "", getattr(client, "_plan", None)
    if plan:
        line = dataclasses.replace(plan._request, workers=None, threads=None, memory=None).magic_line()
    local = is_local(client)
    return RunningCluster(
        next((name for name, value in names.items() if value is client and not name.startswith("_")), ""),
        line,
        is_adaptive=bool(plan and plan.adapt),
        is_local=local,
        allowance=room_for_workers(memory_limit().amount) if local else 0,
        holds_results=any(state.status in ("pending", "finished") for state in list(client.futures.values())),
    )
