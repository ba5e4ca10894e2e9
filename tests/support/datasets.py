"""Small climate-like data."""

from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr


def climate(days=120, lat=60, lon=80, start="2020-01-01", dtype="float32"):
    values = np.random.default_rng(days).normal(280, 10, (days, lat, lon)).astype(dtype)
    coords = {
        "time": pd.date_range(start, periods=days),
        "lat": np.linspace(-89, 89, lat),
        "lon": np.arange(lon) * 360 / lon,
    }
    return xr.Dataset({"t2m": (("time", "lat", "lon"), values, {"units": "K"})}, coords, {"title": "made up"})


def write_months(dataset, folder, **encoding):
    folder.mkdir(exist_ok=True)
    for _, month in dataset.resample(time="MS"):
        month.to_netcdf(folder / f"{month.indexes['time'][0]:%Y-%m}.nc", encoding={"t2m": encoding})
    return str(folder / "*.nc")


def write_large(folder, files=4, days=128, shape=(360, 360), **encoding):
    """Files of 63 MiB each by default, written one at a time."""
    folder.mkdir(exist_ok=True)
    for number in range(files):
        start = pd.Timestamp("2000-01-01") + pd.Timedelta(days=days * number)
        values = 280 + np.random.default_rng(number).random((days, *shape), dtype="float32")
        part = xr.Dataset(
            {"t2m": (("time", "lat", "lon"), values)}, {"time": pd.date_range(start, periods=days)}
        )
        part.to_netcdf(folder / f"{number:02}.nc", encoding={"t2m": encoding})
    return str(folder / "*.nc")


@contextmanager
def nothing_computed():
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


@pytest.fixture
def months(tmp_path):
    """A pattern for four monthly netCDF files, and what they hold."""
    dataset = climate()
    return write_months(dataset, tmp_path / "era5"), dataset
