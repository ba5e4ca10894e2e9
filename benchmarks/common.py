"""What the benchmarks share. Run each alone: they measure time."""

import logging
import os
import sys
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # for its workloads and its kernel driver
MiB = 2**20
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}


@contextmanager
def plain_client(workers, threads, memory):
    from distributed import Client, LocalCluster

    before = dict(os.environ)
    try:
        with (
            LocalCluster(
                n_workers=workers, threads_per_worker=threads, memory_limit=memory, **LOOPBACK
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client
    finally:
        os.environ.clear()
        os.environ.update(before)


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
