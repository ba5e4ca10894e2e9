"""Starts a planned cluster, waits for its workers, and leaves nothing behind if that fails."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from distributed import Client

from ..model.errors import ClusterError
from ..model.units import format_seconds
from . import local
from .plan import ClusterPlan


class PlannedClient(Client):
    """Closing it closes its cluster."""

    _plan: ClusterPlan

    def close(self, *args: Any, **kwargs: Any) -> Any:
        cluster = self.cluster
        try:
            return Client.close(self, *args, **kwargs)
        finally:
            if cluster is not None and not self.asynchronous:
                cluster.close()


def start(plan: ClusterPlan, timeout: float, progress: Callable[[str], None]) -> Any:
    with ExitStack() as undo:
        cluster = local.create(plan)
        undo.callback(cluster.close)
        client: Any = PlannedClient(cluster)  # type: ignore[no-untyped-call]
        client._plan = plan
        undo.callback(client.close)
        cluster.scale(plan.workers)
        started = time.monotonic()
        while (connected := len(client.nthreads())) < plan.workers:
            waited = time.monotonic() - started
            state = f"{connected} of {plan.workers} workers have connected after {format_seconds(waited)}"
            if waited > timeout:
                raise ClusterError(f"{state}; allow more with timeout=.")
            progress(state)
            time.sleep(0.1)
        undo.pop_all()
    return client
