"""`rechunk` and `to_zarr` without a cluster."""

import math
import os

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MiB, linux_only
from support.datasets import climate

import nbmemkit as mk
from nbmemkit.arrays.rechunking import stages
from nbmemkit.model.chunks import COPY_OVERHEAD, smallest_copy_budget

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

ENCODINGS = [
    {},
    {"dtype": "int16", "scale_factor": 0.5, "add_offset": 3.0, "_FillValue": -999},
    {"_FillValue": -1.0},
]


def ragged(data, size):
    edges = sorted(data.draw(st.sets(st.integers(0, size), max_size=3)) | {0, size})
    return tuple(np.diff(edges).tolist())


@settings(max_examples=25)
@given(st.data())
def test_everything_survives(tmp_path_factory, data):
    shape = data.draw(st.tuples(*[st.integers(1, 12)] * 3))
    source = climate(*shape).assign_coords(
        height=2.0, cell=(("lat", "lon"), np.arange(math.prod(shape[1:])).reshape(shape[1:]))
    )
    source["t2m"] = source.t2m.round().where(source.t2m < 290).astype("float64")
    source["name"] = "lat", np.array([f"é{n}" for n in range(shape[1])], dtype=object)
    source.t2m.encoding = encoding = data.draw(st.sampled_from(ENCODINGS))
    chunked = source.chunk({dim: ragged(data, size) for dim, size in source.sizes.items()})
    wanted = {dim: data.draw(st.integers(1, size)) for dim, size in source.sizes.items()}
    with pytest.MonkeyPatch.context() as patch:  # so that small arrays, too, take several blocks and stages
        patch.setattr(stages, "_LARGEST_BLOCK", data.draw(st.integers(8, 2000)))
        result = mk.rechunk(chunked, wanted, tmp_path_factory.mktemp("out"))
    xr.testing.assert_identical(result.compute(), source)
    assert (
        result.t2m.encoding["chunks"]
        == result.t2m.data.chunksize
        == tuple(wanted[dim] for dim in result.t2m.dims)
    )
    assert {key: result.t2m.encoding[key] for key in encoding} == encoding


@given(st.lists(st.tuples(*[st.integers(1, 3000)] * 3), min_size=1, max_size=3), st.integers(0, 200))
def test_no_planned_block_outgrows_the_budget(axes, extra):
    shape, source, target = zip(*((max(axis), axis[1], axis[2]) for axis in axes), strict=True)
    budget = smallest_copy_budget(8 * math.prod(source), 8 * math.prod(target)) + extra * MiB
    grids = stages.plan(stages.regular(shape, source), target, 8, budget, 2**15)
    for grid in grids[1:]:
        assert 2 * 8 * math.prod(edges[1] for edges in grid) <= budget - COPY_OVERHEAD
    assert all(
        edge % length == 0 for edges, length in zip(grids[-1], target, strict=True) for edge in edges[:-1]
    )


def test_a_terabyte_takes_more_stages_not_tinier_pieces():
    grids = stages.plan(
        stages.regular((350_000, 720, 1440), (1, 720, 1440)), (350_000, 2, 4), 4, 256 * MiB, 2**15
    )
    assert len(grids) >= 3


def test_arrays_come_back_as_they_went_in(tmp_path):
    array = climate().t2m.chunk(time=10)
    for name in ("t2m", None):
        xr.testing.assert_identical(
            mk.rechunk(array.rename(name), {"time": -1}, tmp_path / str(name)), array.rename(name)
        )
    bare = mk.rechunk(array.data, (120, 7, 9), tmp_path / "bare")
    assert (type(bare), bare.chunksize) == (da.Array, (120, 7, 9))
    np.testing.assert_array_equal(bare, array)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_keeps_its_codec_even_in_place(tmp_path, zarr_format):
    climate().to_zarr(tmp_path / "a", zarr_format=zarr_format)
    source = xr.open_zarr(tmp_path / "a", chunks=None)
    codecs = source.t2m.encoding["compressors"]
    result = mk.rechunk(source, {"time": -1, "lat": 10}, tmp_path / "a", overwrite=True)
    xr.testing.assert_identical(result.compute(), climate())
    assert (result.t2m.encoding["compressors"], os.listdir(tmp_path)) == (codecs, ["a"])


def test_an_impossible_budget_is_refused_with_the_smallest_that_would_do(tmp_path):
    with pytest.raises(mk.NbmemkitError, match="smallest that would do") as refusal:
        mk.rechunk(climate().chunk(), {"time": -1}, tmp_path / "a", task_memory="8MiB")
    assert os.listdir(tmp_path) == []
    mk.rechunk(
        climate().chunk(),
        {"time": -1},
        tmp_path / "a",
        task_memory=str(refusal.value).split('"')[1],
    )


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_target_whole_and_nothing_else(tmp_path, failure):
    def spoil(block, block_id=None):
        if block_id[0] == 7:
            raise failure
        return block

    old = mk.rechunk(climate(), {"time": 50}, tmp_path / "a")
    broken = old.t2m.copy(data=old.t2m.chunk(time=10).data.map_blocks(spoil, meta=np.empty((0, 0, 0), "f4")))
    with pytest.raises(mk.NbmemkitError, match="overwrite=True"):
        mk.rechunk(broken, {"time": -1}, tmp_path / "a")
    for target in ("a", "b"):
        with pytest.raises(failure):
            mk.rechunk(broken, {"time": -1}, tmp_path / target, overwrite=True, temp_store=tmp_path)
    assert os.listdir(tmp_path) == ["a"]
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "a").compute(), climate())


def test_bad_arguments(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(mk.NbmemkitError, match="not a Zarr store"):
        mk.rechunk(climate(), {"time": -1}, tmp_path, overwrite=True)
    with pytest.raises(mk.NbmemkitError, match="did you mean 'time'"):
        mk.rechunk(climate(), {"Time": -1}, tmp_path / "a")
    with pytest.raises(mk.NbmemkitError, match="positive number"):
        mk.rechunk(climate(), {"time": 0}, tmp_path / "a")


@linux_only
def test_to_zarr_writes_the_same_bytes_as_xarray(tmp_path):
    data = climate().chunk(time=16)
    data.to_zarr(tmp_path / "theirs")
    mk.to_zarr(data, tmp_path / "ours")
    theirs, ours = (
        {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        for root in (tmp_path / "theirs", tmp_path / "ours")
    )
    assert ours == theirs


@linux_only
def test_to_zarr_takes_unequal_chunks_and_appends(months, tmp_path):
    pattern, expected = months
    opened = xr.open_mfdataset(pattern)
    mk.to_zarr(opened.isel(time=slice(93)), tmp_path / "a")
    mk.to_zarr(opened.isel(time=slice(93, None)), tmp_path / "a", append_dim="time")
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "a").compute(), expected)


@linux_only
def test_where_they_cannot_help_they_say_so(tmp_path):
    with pytest.warns(mk.NbmemkitWarning, match="only local files"):
        mk.to_zarr(climate(), f"memory://{tmp_path.name}")
    assert "not a local file" in repr(mk.release_cache("s3://bucket/a"))
    assert "tmpfs" in repr(mk.release_cache("/dev/shm"))


def test_files_packed_differently_are_not_corrupted(tmp_path):
    for number, (start, scale) in enumerate((("2020-01-01", 1), ("2020-01-11", 100))):
        packing = {"dtype": "int16", "scale_factor": 0.02 * scale, "_FillValue": -1}
        (climate(10, start=start) * scale).to_netcdf(tmp_path / f"{number}.nc", encoding={"t2m": packing})
    source = mk.open_dataset(tmp_path / "*.nc")
    xr.testing.assert_equal(mk.rechunk(source, {"time": -1}, tmp_path / "out").compute(), source.compute())


@linux_only
def test_to_zarr_appends_out_of_step_and_refuses_what_it_cannot_write(tmp_path):
    data = climate()
    mk.to_zarr(data.isel(time=slice(30)).chunk(time=7), tmp_path / "a")
    mk.to_zarr(data.isel(time=slice(30, None)).chunk(time=7), tmp_path / "a", append_dim="time")
    with pytest.raises(mk.NbmemkitError, match="a exists"):
        mk.to_zarr(data, tmp_path / "a")
    with pytest.raises(mk.NbmemkitError, match="Zarr cannot hold"):
        mk.rechunk(data.stack(cell=("lat", "lon")), {"time": -1}, tmp_path / "b")
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "a").compute(), data)


def as_people_have_it():
    data = climate(12, 4, 4).chunk(time=3)
    data["when"] = data.time.broadcast_like(data.t2m).chunk(time=3)
    packed = data.t2m.copy()
    packed.encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -99}
    return {
        "not scaled yet": data.t2m.assign_attrs(scale_factor=0.5, valid_range=np.array([0, 40], "f4")),
        "times not decoded": data.assign_coords(
            time=("time", np.arange(12.0), {"units": "days since 2000-01-01"})
        ),
        "a value that is called missing": data.t2m.round().assign_attrs(missing_value=280.0),
        "to be packed": packed,
        "stacked": data.t2m.stack(place=("lat", "lon")),
        "a slash in its name": data.t2m.rename("T/K"),
        "true or false": data.t2m > 280,
    }


@pytest.mark.parametrize("name", as_people_have_it())
def test_a_bare_copy_is_exactly_what_went_in(name, tmp_path):
    data = as_people_have_it()[name]
    copy = mk.rechunk(data, {"time": -1}, tmp_path / "copy.zarr", bare=True)
    xr.testing.assert_identical(copy, data)
    assert copy.chunksizes["time"] == (12,)
    assert getattr(copy, "dtype", None) == getattr(data, "dtype", None)
