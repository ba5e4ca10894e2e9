"""Runs on the schedulers and nannies of the clusters that we start."""

import signal
import threading
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import NannyPlugin, WorkerPlugin

from ..probes.system.cgroup import cpu_quota
from .distributed_internals import assume_tasks_last, lower_limit
from .gateway_internals import adapt_every


def prepare_scheduler(dask_scheduler: Any) -> None:
    # Dask takes a task that it has not timed to last 0.5 s, so a few long ones never seem worth a worker.
    target = parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
    assume_tasks_last(dask_scheduler, target)
    adapt_every(dask_scheduler, 0.5)


class IgnoreInterrupts(WorkerPlugin):
    """Jupyter interrupts the kernel's whole process group, which would end local workers and lose their data."""

    def setup(self, worker: Any) -> None:
        if threading.current_thread() is threading.main_thread():  # else the worker is a thread of the kernel
            signal.signal(signal.SIGINT, lambda *_: None)


class WorkerSettings(NannyPlugin):
    """For Gateway, where the site starts the nannies: a nanny sets up its plugins before it spawns."""

    def __init__(self, env: dict[str, str], threads: int | None, memory: int | None) -> None:
        self._env, self._threads, self._memory = env, threads, memory

    def setup(self, nanny: Any) -> None:
        nanny.pre_spawn_env.update(self._env)
        nanny.env.update(self._env)
        if self._threads:  # a site gives a thread for each of the pod's cores, or fewer
            nanny.nthreads = min(self._threads, max(nanny.nthreads, int(cpu_quota() or 0)))
        if self._memory:  # never above what the site gave
            lower_limit(nanny, self._memory)
