"""Planned chunks beside a sweep of fixed sizes, "auto" and late chunking: 2 GiB on two 600 MiB workers."""

import sys
import tempfile
import time
from pathlib import Path

from common import LOOPBACK, row
import dask
import xarray as xr
from support.datasets import write_large

import nbmemkit as mk

WORK = {
    "mean": lambda x: x.mean("time"),
    "std": lambda x: x.std("time"),
    "climatology": lambda x: x.groupby("time.month").mean(),
    "rolling mean": lambda x: x.rolling(time=7).mean().max("time"),
    "quantile": lambda x: x.quantile(0.9, "time"),
}
SWEEP = (8, 16, 32, 64)  # MiB


def openers(pattern, whole):
    def fixed(size):
        chunks = {"time": -1, "lat": max(size * 360 // 2048, 1)} if whole else {"time": size * 2}
        return lambda: xr.open_mfdataset(pattern, chunks=chunks).chunk({"time": -1} if whole else {})

    late = {"time": -1, "lat": 2} if whole else {"time": 16}
    return {
        "planned": lambda: mk.open_dataset(pattern, whole=["time"] if whole else None),
        **{f"{size} MiB": fixed(size) for size in SWEEP},
        "auto": lambda: xr.open_mfdataset(
            pattern, chunks={"time": -1, "lat": "auto"} if whole else "auto"
        ).chunk({"time": -1} if whole else {}),
        "late": lambda: xr.open_mfdataset(pattern).chunk(late),
    }


def seconds(work, opener):
    """The quicker of two runs on a fresh cluster, or what went wrong."""
    with mk.start_cluster(workers=2, threads=1, memory="600MiB", **LOOPBACK) as client:
        client.run(exec, "import xarray, netCDF4, dask.array")
        result, workers, times = work(opener().t2m), set(client.nthreads()), []
        while len(times) < 2 and sum(times) < 10:
            started, future = time.perf_counter(), client.compute(result)
            while not future.done():
                if set(client.nthreads()) != workers or time.perf_counter() > started + 40:
                    return "over 40" if set(client.nthreads()) == workers else "killed"
                time.sleep(0.02)
            if future.status != "finished":
                return "killed"
            times.append(time.perf_counter() - started)
            future.cancel()
            time.sleep(0.2)
    return min(times)


def main(pattern, names):
    row("work", "planned / best of sweep", *openers(pattern, False))
    for name in names:
        times = {
            label: seconds(WORK[name], opener)
            for label, opener in openers(pattern, name == "quantile").items()
        }
        best = min(taken for size in SWEEP if isinstance(taken := times[f"{size} MiB"], float))
        row(name, times["planned"] / best if isinstance(times["planned"], float) else "", *times.values())


if __name__ == "__main__":
    dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with tempfile.TemporaryDirectory() as folder:
        main(write_large(Path(folder), files=4, days=1036), sys.argv[1:] or WORK)
