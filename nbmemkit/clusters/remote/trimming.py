"""Runs on each worker: lets the allocator keep freed memory while that is quick and safe, and no longer."""

import os
import threading
import time
from typing import Any

from distributed import WorkerPlugin

from ...probes import allocator
from ...probes.process import ProcessProbe, open_process

_CHECK = 0.04  # oftener than the nanny looks
_IDLE = 0.5
_NEAR_LIMIT = 0.55  # just before Dask starts to spill
_STEP = 0.04  # of the limit; memory that a trim did not free is not worth trimming again


class Trimmer(WorkerPlugin):
    def setup(self, worker: Any) -> None:
        self._stopped = threading.Event()
        if allocator.is_glibc():
            threading.Thread(target=self._run, args=(worker,), name="nbmemkit-trimmer", daemon=True).start()

    def teardown(self, worker: Any) -> None:
        self._stopped.set()

    def _run(self, worker: Any) -> None:
        probe = open_process(os.getpid(), "sampled")
        limit = worker.memory_manager.memory_limit or float("inf")
        state, activity, idle_at, floor = worker.state, None, float("inf"), 0
        while not self._stopped.wait(_CHECK if idle_at < float("inf") else 2 * _CHECK):
            now, unmanaged = time.monotonic(), (rss := _rss(probe)) - _managed(worker)
            latest = state.executed_count, len(state.tasks), rss >> 22
            if state.executing_count or latest != activity:
                activity, idle_at = latest, now + _IDLE
            floor = min(floor, unmanaged)
            if now > idle_at or (rss > _NEAR_LIMIT * limit and unmanaged > floor + _STEP * limit):
                allocator.trim()
                floor = _rss(probe) - _managed(worker)
                idle_at = float("inf") if now > idle_at else idle_at
        probe.close()


def _rss(probe: ProcessProbe) -> int:
    return (probe.read() or (0, 0))[0]


def _managed(worker: Any) -> int:
    return int(worker.state.nbytes - getattr(worker.data, "spilled_total", (0, 0))[0])
