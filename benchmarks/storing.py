"""`rechunk` beside cubed at the same budget, and `to_zarr` beside xarray's, on one-thread workers."""

import os
import shutil
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from functools import partial

from common import LOOPBACK, MiB, row
import cubed
import dask.array as da
import xarray as xr

import nbmemkit as mk
from nbmemkit.probes.system import pagecache

TARGET = (2048, 36, 36)


def field(days):
    values = da.random.default_rng(0).random((days, 360, 360), chunks=(16, -1, -1), dtype="float32")
    return xr.Dataset({"t2m": (("time", "lat", "lon"), values)})


def measure(role, action):
    """(seconds, growth in MiB)."""
    with mk.watch() as recording:
        action()
    sizes = recording.to_dataframe().query("role == @role and metric == 'rss'").value
    return recording.duration, (sizes.max() - sizes.iloc[0]) / MiB


def with_cubed(folder, budget):
    spec = cubed.Spec(f"{folder}/cubed-temp", allowed_mem=budget, executor_name="single-threaded")
    source = cubed.from_zarr(f"{folder}/source", path="t2m", spec=spec)
    cubed.to_zarr(source.rechunk(TARGET), f"{folder}/cubed-{budget}")


def rechunking(folder):
    field(2048).to_zarr(f"{folder}/source")
    source, chunks = xr.open_zarr(f"{folder}/source"), dict(zip(("time", "lat", "lon"), TARGET, strict=True))
    row(
        "budget, MiB",
        "ours, s",
        "our growth / budget",
        "cubed, s",
        "cubed's growth / budget",
        "time / cubed's",
    )
    for budget in (128, 512):
        theirs = measure("main", partial(with_cubed, folder, budget * MiB))
        with mk.start_cluster(workers=1, threads=1, memory="2GiB", **LOOPBACK):
            mk.rechunk(source.isel(time=slice(32)), {"time": -1}, f"{folder}/ours", overwrite=True)
            ours = measure(
                "worker",
                partial(mk.rechunk, source, chunks, f"{folder}/ours-{budget}", task_memory=budget * MiB),
            )
        row(budget, ours[0], ours[1] / budget, theirs[0], theirs[1] / budget, ours[0] / theirs[0])


def writing(folder):
    def cached():
        total = 0
        for name in pagecache.files_in(f"{folder}/out"):
            with suppress(FileNotFoundError):
                total += pagecache.cached_bytes(name)
        return total

    def look():
        while not done.wait(0.1):
            readings.append(cached())

    data = field(4144)
    row("writer", "seconds", "with the sync that follows, s", "most in the page cache")
    with mk.start_cluster(workers=2, threads=1, memory="1GiB", **LOOPBACK) as client:
        client.run(exec, "import xarray, zarr, dask.array")
        for name, write in (("xarray", xr.Dataset.to_zarr), ("nbmemkit", mk.to_zarr)):
            os.sync()
            readings, done, started = [], threading.Event(), time.perf_counter()
            threading.Thread(target=look).start()
            write(data, f"{folder}/out")
            seconds = time.perf_counter() - started
            done.set()
            os.sync()
            row(name, seconds, time.perf_counter() - started, f"{max(*readings, cached()) / data.nbytes:.1%}")
            shutil.rmtree(f"{folder}/out")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Consolidated")
    for part in (rechunking, writing):
        with tempfile.TemporaryDirectory() as scratch:
            part(scratch)
