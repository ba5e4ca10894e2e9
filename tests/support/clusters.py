"""Real local clusters, on loopback."""

import os
import time
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

import nbmemkit as mk


@contextmanager
def plain_client(workers=1, **options):
    """A cluster that nbmemkit did not make."""
    options = {"threads_per_worker": 1, "memory_limit": "1GiB", **options}
    with (
        LocalCluster(
            n_workers=workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def start_local(**request):
    return mk.start_cluster(
        "local", **{"workers": 1, "threads": 1, "memory": "1GiB", "host": "127.0.0.1", **request}
    )


@pytest.fixture(scope="module")
def client():
    with start_local(workers=2) as started:
        yield started


def long_tasks(client, number, stop_file, prefix="shape"):
    """Tasks with unrelated keys that run until the file exists."""

    def work():
        while not os.path.exists(stop_file):
            time.sleep(0.05)

    return [client.submit(work, key=f"{prefix}_{index}") for index in range(number)]


def hog(mebibytes):
    """A task that takes memory gradually, and holds it for a while."""

    def greedy():
        held = []
        for _ in range(mebibytes // 20):
            held.append(b"1" * 20 * 2**20)
            time.sleep(0.02)
        time.sleep(3)
        return len(held)

    return greedy
