"""What is written reads back as the values that went in, whatever packing and codecs came along with them."""

import dask
import numcodecs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import file_sets, linux_only

import nbmemkit as mk

pytestmark = [
    linux_only,
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore::xarray.SerializationWarning"),
]

PACKED = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
WRITERS = {
    "to_zarr": mk.to_zarr,
    "rechunk": lambda data, path: mk.rechunk(data, {"t": -1}, path),
    "later": lambda data, path: mk.to_zarr(data, path, compute=False).compute(),
}
OPENERS = {
    "ours": mk.open_dataset,
    "xarray's": xr.open_mfdataset,
    "loaded": lambda paths, **options: xr.open_mfdataset(paths, **options).load(),
}
either_writer = pytest.mark.parametrize(
    "write", [WRITERS["to_zarr"], WRITERS["rechunk"]], ids=["to_zarr", "rechunk"]
)


def series(values, start=0):
    return xr.Dataset({"v": ("t", np.array(values))}, {"t": np.arange(start, start + len(values))})


@settings(max_examples=60)
@given(
    file_sets.file_sets(file_sets.PACKINGS),
    st.sampled_from(sorted(OPENERS)),
    st.sampled_from(sorted(WRITERS)),
    st.sampled_from([None, None, 1000.0, 0.3]),
)
def test_unlike_files_and_stale_packing(tmp_path_factory, files, opener, writer, factor):
    folder = tmp_path_factory.mktemp("files")
    try:
        data = OPENERS[opener](file_sets.write(files[0], folder), **files[1])
    except ValueError:
        assume(False)
    if factor:
        data["v"] = data.v.copy(data=data.v.data * factor)
    WRITERS[writer](data, folder / "out")
    xr.testing.assert_equal(xr.open_zarr(folder / "out").compute(), data.compute())


@either_writer
@pytest.mark.parametrize("opener", OPENERS)
def test_files_that_are_packed_alike_stay_packed(tmp_path, write, opener):
    for start in (0, 2):
        series([1.5, np.nan], start).to_netcdf(tmp_path / f"{start}.nc", encoding={"v": PACKED})
    write(OPENERS[opener](f"{tmp_path}/*.nc"), tmp_path / "out")
    assert xr.open_zarr(tmp_path / "out", mask_and_scale=False).v.values.tolist() == [3, -1, 3, -1]


@either_writer
def test_times_in_unlike_units(tmp_path, write):
    for number, step in enumerate(("D", "min")):
        times = pd.date_range(f"202{number}", periods=3, freq=step)
        xr.Dataset({"seen": ("t", times)}, {"t": times}).to_netcdf(tmp_path / f"{number}.nc")
    data = xr.open_mfdataset(f"{tmp_path}/*.nc")
    write(data, tmp_path / "out")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "out").compute(), data.compute())


@either_writer
def test_a_packing_that_the_user_sets_may_round_but_not_overflow(tmp_path, write):
    calls = []
    fitting, large = (
        series([value, 2.0])
        .chunk()
        .map_blocks(lambda block: calls.append(1) or block, template=series([0.0, 0]).chunk())
        for value in (1.6, 1e6)
    )
    fitting.v.encoding = large.v.encoding = PACKED
    write(fitting, tmp_path / "a")
    assert (xr.open_zarr(tmp_path / "a").v.values.tolist(), calls) == ([1.5, 2], [1])
    with pytest.raises(mk.NbmemkitError, match=r"`v` has values that its packing .* cannot hold"):
        write(large, tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_appending_what_the_store_cannot_hold_changes_nothing(tmp_path):
    mk.to_zarr(series([1.0, 2]), tmp_path, encoding={"v": PACKED})
    with pytest.raises(mk.NbmemkitError, match="cannot hold"):
        mk.to_zarr(series([3.0, 1e6], 2).chunk(), tmp_path, append_dim="t")
    mk.to_zarr(series([3.1, 4], 2).chunk(), tmp_path, append_dim="t")
    assert xr.open_zarr(tmp_path).v.values.tolist() == [1, 2, 3, 4]


@either_writer
@pytest.mark.parametrize("compressors", [None, [numcodecs.Zlib(1)]])
@pytest.mark.parametrize("values", [[5, -3, 2**30, 7], [0.1, 1e9, 0.3, np.nan]])
def test_a_zarr_2_source_with_a_delta_filter(tmp_path, write, compressors, values):
    delta = numcodecs.Delta(np.array(values).dtype)
    encoding = {"v": {"filters": [delta], "compressors": compressors, "chunks": (1,)}}
    series(values).to_zarr(tmp_path / "a", zarr_format=2, encoding=encoding)
    source = mk.open_dataset(tmp_path / "a")
    for name, data in {"same": source, "halved": source.copy(data={"v": source.v.data / 2})}.items():
        write(data, tmp_path / name)
        xr.testing.assert_equal(xr.open_zarr(tmp_path / name).compute(), data.compute())


def test_a_zarr_2_source_written_as_zarr_3(tmp_path):
    series([1.0, np.nan]).to_zarr(tmp_path / "a", zarr_format=2)
    mk.to_zarr(mk.open_dataset(tmp_path / "a"), tmp_path / "b", zarr_format=3)
    mk.to_zarr(mk.open_dataset(tmp_path / "b"), tmp_path / "c", zarr_format=2)
    assert [(tmp_path / name).exists() for name in ("b/zarr.json", "c/.zgroup")] == [True, True]
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "c").compute(), series([1.0, np.nan]))


@either_writer
def test_packed_files_that_are_only_copied_are_read_once(tmp_path, write):
    for start in (0, 2):
        series([1.5, 2], start).to_netcdf(tmp_path / f"{start}.nc", encoding={"v": PACKED})
    tasks = []
    with dask.callbacks.Callback(pretask=lambda key, *_: tasks.append(str(key))):
        write(mk.open_dataset(tmp_path / "*.nc"), tmp_path / "out")
        assert not any("damage" in task or "max" in task for task in tasks)
        series([1.5, 2], 4).to_netcdf(tmp_path / "4.nc")
        write(xr.open_mfdataset(f"{tmp_path}/*.nc"), tmp_path / "mixed")
        assert any("damage" in task or "max" in task for task in tasks)


@either_writer
@pytest.mark.parametrize(("engine", "extra"), [("scipy", {}), ("netcdf4", {"_Unsigned": "true"})])
def test_a_packing_of_another_sign_or_byte_order_is_still_the_files(tmp_path, write, engine, extra):
    for start, scale in ((0, 1.0), (2, 0.01)):
        packing = {"v": {**PACKED, "scale_factor": scale, **extra}}
        series([13 * scale, 27 * scale], start).to_netcdf(
            tmp_path / f"{start}.nc", encoding=packing, engine=engine
        )
    first, second = (xr.open_dataset(tmp_path / f"{start}.nc", chunks={}, engine=engine) for start in (0, 2))
    borrowed = first.v.copy(data=second.v.data).to_dataset()
    for name, data in {
        "joined": xr.open_mfdataset(f"{tmp_path}/*.nc", engine=engine),
        "copy": borrowed,
    }.items():
        write(data, tmp_path / name)
        assert xr.open_zarr(tmp_path / name).v.values.tolist() == data.v.values.tolist()
