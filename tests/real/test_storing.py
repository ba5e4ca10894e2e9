"""`rechunk`, `to_zarr` and `release_cache` on real workers, files and an S3 server."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import dask.array as da
import fsspec
import pytest
import xarray as xr
from support import MiB, linux_only
from support.clusters import start_local
from support.datasets import climate, write_large
from support.kernels import Cell

import nbmemkit as mk
from nbmemkit.probes.system import pagecache

pytestmark = [pytest.mark.live, linux_only, pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")]


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    """One thread, no nbmemkit, and its libraries already imported."""
    with start_local() as client:
        client.run(
            exec,
            "import sys; sys.modules.update({m: None for m in sys.modules if m.startswith('nbmemkit')})",
        )
        folder = tmp_path_factory.mktemp("warm")
        mk.rechunk(mk.open_dataset(write_large(folder, 2, 4, zlib=True)), {"time": -1}, folder / "out")
        yield client


def cached(path):
    total = 0
    for name in pagecache.files_in(str(path)):
        with suppress(FileNotFoundError):
            total += pagecache.cached_bytes(name)
    return total


def most_cached(write, data, path):
    """Read while it is written, since some systems drop idle pages every few seconds."""
    readings, done = [], threading.Event()

    def look():
        while not done.wait(0.02):
            readings.append(cached(path))

    thread = threading.Thread(target=look)
    thread.start()
    try:
        write(data, path)
    finally:
        done.set()
        thread.join()
    return max(readings)


@pytest.mark.parametrize(
    ("budget", "encoding"),
    [
        (48, {}),
        (160, {}),
        (
            64,
            {
                "chunksizes": (4, 360, 360),
                "zlib": True,
                "complevel": 1,
                "dtype": "int16",
                "scale_factor": 0.01,
                "_FillValue": -1,
            },
        ),
    ],
)
def test_the_measured_growth_stays_under_task_memory(worker, tmp_path, budget, encoding):
    source = mk.open_dataset(write_large(tmp_path / "nc", **encoding), task_memory=budget * MiB)
    with mk.watch() as recording:
        result = mk.rechunk(
            source, {"time": -1, "lat": 36, "lon": 36}, tmp_path / "out", task_memory=budget * MiB
        )
    start = recording.to_dataframe().query("role == 'worker' and metric == 'rss'").value.iloc[0]
    assert recording.peak("worker") - start <= budget * MiB
    xr.testing.assert_identical(result.isel(lat=200).compute(), source.isel(lat=200).compute())
    assert sorted(os.listdir(tmp_path)) == ["nc", "out"]


def test_s3(worker, s3):
    files = fsspec.filesystem("s3", **s3)
    first = mk.rechunk(
        climate().chunk(time=30), {"time": -1, "lat": 30}, "s3://bucket/a.zarr", storage_options=s3
    )
    xr.testing.assert_identical(first.compute(), climate())
    with pytest.raises(mk.NbmemkitError, match="exists"):
        mk.rechunk(first, {"time": 60}, "s3://bucket/a.zarr", storage_options=s3)
    with pytest.raises(ZeroDivisionError):
        mk.rechunk(
            first.t2m.data.map_blocks(lambda b: 1 / 0, meta=first.t2m.data._meta),
            {0: 7},
            "s3://bucket/b.zarr",
            storage_options=s3,
        )
    mk.rechunk(first, {"time": 60, "lat": -1}, "s3://bucket/a.zarr", storage_options=s3, overwrite=True)
    assert files.ls("bucket", refresh=True) == ["bucket/a.zarr"]
    again = mk.open_dataset("s3://bucket/a.zarr", storage_options=s3)
    xr.testing.assert_identical(again.compute(), climate())
    assert again.t2m.encoding["chunks"] == (60, 60, 80)


@pytest.mark.filterwarnings("ignore:to_zarr writes as xarray does")
@pytest.mark.parametrize("place", ["disk", "s3"])
def test_workers_replace_the_store_that_they_read(worker, request, tmp_path, place):
    store, options = str(tmp_path / "own.zarr"), {}
    if place == "s3":
        store, options = "s3://bucket/own.zarr", {"storage_options": request.getfixturevalue("s3")}
    mk.to_zarr(climate().chunk(time=30), store, **options)
    old = xr.open_zarr(store, **options)
    mk.to_zarr(old.chunk(time=40) * 2, store, mode="w", **options)
    xr.testing.assert_equal(mk.open_dataset(store, **options).compute(), climate() * 2)
    with pytest.raises(ValueError, match="was replaced"):
        old.compute()


def test_progress_shows_and_an_interrupt_leaves_nothing(own_kernel):
    own_kernel.run("%memcluster local --workers 1 --threads 2 --memory 1GiB\nimport dask.array as da")
    slow = "da.ones((4000, 100), chunks=(10, 100)).map_blocks(lambda b: time.sleep(0.3) or b)"
    workers = own_kernel.value("list(client.nthreads())")
    request = own_kernel.send(f"mk.rechunk({slow}, (4000, 1), 'out.zarr')")
    cell = own_kernel.follow(request, Cell(), until=lambda cell: "stage 1 of 2: 1%" in cell.text)
    own_kernel.manager.interrupt_kernel()
    assert own_kernel.follow(request, cell).error == "KeyboardInterrupt"
    assert own_kernel.value("client.processing()") == dict.fromkeys(workers, ())
    assert os.listdir(own_kernel.folder) == []


def test_writing_spares_the_page_cache(worker, tmp_path):
    if pagecache.why_no_help(str(tmp_path)):
        pytest.skip("the tests' folder is not on a disk")
    data = xr.Dataset({"x": (("a", "b"), da.random.default_rng(0).random((400, 2**17), chunks=(8, -1)))})
    ours = most_cached(mk.to_zarr, data, tmp_path / "ours")
    theirs = most_cached(xr.Dataset.to_zarr, data, tmp_path / "theirs")
    assert ours < 0.1 * data.nbytes < 0.2 * data.nbytes < theirs
    chunk = Path("x/c/7/0")
    before = (tmp_path / "theirs" / chunk).read_bytes()
    assert "before" in repr(mk.release_cache(tmp_path / "theirs"))
    assert cached(tmp_path / "theirs") < MiB
    assert (tmp_path / "theirs" / chunk).read_bytes() == before == (tmp_path / "ours" / chunk).read_bytes()
