import pytest
import xarray as xr
from support import MiB, other_peoples
from support.datasets import climate

import nbmemkit as mk


def largest_chunk(array):
    return array.data.blocks[(0,) * array.ndim].nbytes


def test_a_pattern_a_list_and_a_store(months, tmp_path):
    pattern, expected = months
    expected.to_zarr(tmp_path / "era5.zarr", encoding={"t2m": {"chunks": (5, 30, 80)}}, consolidated=False)
    for paths in (pattern, sorted((tmp_path / "era5").iterdir()), tmp_path / "era5.zarr"):
        with mk.open_dataset(paths, task_memory="2MiB") as opened:
            assert 0.1 * MiB < largest_chunk(opened.t2m) <= 0.2 * MiB
            xr.testing.assert_identical(opened.compute(), expected)


def test_the_plan_says_what_and_why(tmp_path):
    climate().to_netcdf(tmp_path / "a.nc", encoding={"t2m": {"chunksizes": (4, 30, 40), "zlib": True}})
    plan = mk.plan_chunks(tmp_path / "a.nc", task_memory="2MiB")
    assert (plan.chunks, plan.chunk_size) == ({"time": 8, "lat": 60, "lon": 80}, 8 * 60 * 80 * 4)
    assert all(
        words in repr(plan) for words in ("4 × 30 × 40", "8 × 60 × 80", "2 MiB", "merged, never split")
    )


def test_a_real_cmip6_file():
    (path,) = other_peoples("netcdf").glob("*.nc")
    with mk.open_dataset(path) as opened, xr.open_dataset(path) as expected:
        assert opened.sftlf.chunks
        xr.testing.assert_identical(opened.compute(), expected)


@pytest.mark.parametrize(
    ("typed", "right"),
    [("era/*.nc", "era5/*.nc"), ("era5/*.nc4", "era5/*.nc"), ("era5/2020-01.cn", "era5/2020-01.nc")],
)
def test_a_bad_path_suggests_the_right_one(months, tmp_path, monkeypatch, typed, right):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mk.NbmemkitError) as raised:
        mk.open_dataset(typed)
    assert f'did you mean "{right}"' in str(raised.value)
