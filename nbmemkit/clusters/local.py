"""A LocalCluster whose workers really start with their environment, and whose notebook does not get it."""

import asyncio
import os
import threading
from collections.abc import Mapping
from typing import Any

from distributed import LocalCluster, Nanny

from .plan import ClusterPlan

_spawning = threading.Lock()  # os.environ is shared by all clusters, each on a loop of its own


class EnvironmentNanny(Nanny):
    """glibc reads its settings once, at exec, so they must be in `os.environ` while the worker is spawned.

    Dask's nanny puts its own there for good, where they would beat those of every later cluster.
    """

    def __init__(self, *args: Any, start_env: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pre_spawn_env.update(start_env)
        self.env.update(start_env)

    async def instantiate(self) -> Any:
        while not _spawning.acquire(blocking=False):
            await asyncio.sleep(0.005)
        before = {name: os.environ.get(name) for name in self.pre_spawn_env}
        starting = asyncio.ensure_future(super().instantiate())
        try:
            # Only until the process exists: the workers then load their libraries side by side.
            while not (await asyncio.wait([starting], timeout=0.005))[0] and not self.pid:
                pass
        except asyncio.CancelledError:
            starting.cancel()
            raise
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            _spawning.release()
        return await starting


def create(plan: ClusterPlan) -> Any:
    # Any free port: a class may share one host.
    options = {"dashboard_address": "127.0.0.1:0", **plan.backend}
    return LocalCluster(
        n_workers=0,
        threads_per_worker=plan.threads,
        memory_limit=plan.memory,
        worker_class=EnvironmentNanny,
        start_env=dict(plan.env),
        **options,
    )
