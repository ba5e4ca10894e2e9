"""The work that `forecast.py` forecasts and then runs. Each function is given the size of a chunk in MiB."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

CHUNKINGS = (4, 24, 96)
DAYS, SIDE, ROWS = 1152, 256, 12 * 2**20  # 576 MiB as an array, and about as much as a table


def make_data():
    """In the current folder."""
    axes = {"time": pd.date_range("2000", periods=DAYS), "y": np.arange(SIDE) / 3, "x": np.arange(SIDE) / 3}
    values = da.random.default_rng(0).integers(0, 3000, (DAYS, SIDE, SIDE), chunks=(8, -1, -1)) / 100
    ocean = xr.Dataset({"sst": (list(axes), values)}, axes)
    ocean.to_zarr("ocean.zarr", consolidated=False)
    packing = {"sst": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -1}}
    for part, start in enumerate(range(0, DAYS, DAYS // 3)):
        ocean.isel(time=slice(start, start + DAYS // 3)).to_netcdf(f"ocean-{part}.nc", encoding=packing)
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "shop": random.integers(0, 1000, ROWS),
            "customer": random.integers(0, ROWS // 2, ROWS),
            "price": random.random(ROWS),
            "weight": random.random(ROWS),
            "town": pd.array([f"town {n}" for n in range(50)], "str").take(random.integers(0, 50, ROWS)),
        }
    )
    for size in CHUNKINGS:
        dd.from_pandas(table, npartitions=576 // size).to_parquet(f"sales-{size}", write_index=False)
    table[: ROWS // 2].to_csv("sales.csv", index=False, float_format="%.4f")


def sst(size):
    return xr.open_zarr("ocean.zarr", chunks={"time": 2 * size}, consolidated=False).sst


def packed(size):
    return xr.open_mfdataset("ocean-*.nc", chunks={"time": 2 * size}).sst


def square(size, side=8000):
    return da.random.default_rng(0).random((side, side), chunks=int((size * 2**17) ** 0.5))


def sales(size):
    return dd.read_parquet(f"sales-{size}")


def time_mean(size):
    return sst(size).mean("time")


def spread_of_packed_files(size):
    return packed(size).std("time")


def anomaly(size):
    data = sst(size)
    return abs(data - data.mean("time")).max("time")


def monthly_anomaly(size):
    months = sst(size).groupby("time.month")
    return (months - months.mean()).max("time")


def rolling_mean(size):
    return sst(size).rolling(time=5).mean().max("time")


def monthly_means(size):
    return packed(size).resample(time="MS").mean()


def maps_to_series(size):
    return sst(size).chunk(time=-1, y=max(size * SIDE // 576, 1)).median("time")


def whole_result(size):
    return (sst(size) + 273.15).astype("f4")


def weighted_mean(size):
    data = sst(size)
    return data.weighted(np.cos(np.deg2rad(data.y))).mean(("y", "x"))


def symmetric_sum(size):
    x = square(size)
    return (x + x.T).sum(axis=0)


def matrix_product(size):
    x = square(size / 2, 5000).astype("f4")
    return (x @ x.T).mean()


def own_function(size):
    def ranks(block):
        return np.argsort(np.argsort(np.concatenate([block, -block]), axis=0), axis=0)[: len(block)] / 2

    return sst(size).data.map_blocks(ranks, dtype="f8").mean(axis=0)


def delayed_calls(size):
    def load(number):
        return np.random.default_rng(number).random(size * 2**17)

    def score(values):
        return float(np.abs(np.diff(values)).sum())

    return dask.delayed(sum)([dask.delayed(score)(dask.delayed(load)(n)) for n in range(576 // size)])


def few_groups(size):
    return sales(size).groupby("town")[["price", "weight", "shop"]].mean()


def many_groups(size):
    return sales(size).groupby("customer").price.sum().nlargest(10)


def filtered_rows(size):
    table = sales(size)
    return table[table.price > 0.9]


def lookup_join(size):
    shops = pd.DataFrame({"shop": range(1000), "tax": np.linspace(0, 0.2, 1000)})
    joined = sales(size).merge(shops, on="shop")
    return (joined.price * joined.weight * joined.tax).groupby(joined.town).sum()


def sorted_table(size):
    return sales(size).sort_values("price").map_partitions(pd.DataFrame.head)


def csv_counts(size):
    return dd.read_csv("sales.csv", blocksize=size * 2**19).town.value_counts()


# The work from here on was written once the model was finished, and has not been used to tune it.


def correlation(size):
    return xr.corr(sst(size), packed(size), dim="time")


def trend(size):
    return sst(size).polyfit("time", 1).polyfit_coefficients


def coarser_grid(size):
    return packed(size).coarsen(y=4, x=4).mean()


def hot_days(size):
    data = sst(size)
    return data.where(data.diff("time").reindex_like(data) > 5).cumsum("time").isel(time=-1)


def blurred_maps(size):
    from scipy.ndimage import gaussian_filter

    blurred = sst(size).data.map_overlap(gaussian_filter, sigma=1, depth={0: 4}, boundary="reflect")
    return blurred.std(axis=(1, 2))


def singular_values(size):
    tall = da.random.default_rng(0).normal(size=(576 * 2**12, 32), chunks=(size * 2**12, -1))
    return da.linalg.svd(tall)[1]


def written_copy(size):
    fahrenheit = (packed(size) * 1.8 + 32).to_dataset()
    return fahrenheit.drop_encoding().to_zarr(
        f"copies/{os.getpid()}-{size}", mode="w", compute=False, zarr_format=2
    )


def distinct_customers(size):
    return sales(size).customer.drop_duplicates().count()


def text_lengths(size):
    def label(part):
        return (part.town + " / " + part.shop.astype(str)).str.len()

    return sales(size).map_partitions(label, meta=("length", "i8")).mean()


def self_join(size):
    table = sales(size)
    dear, heavy = table[table.price > 0.7], table[table.weight > 0.7]
    return dear[["customer", "price"]].merge(heavy[["customer", "weight"]], on="customer").weight.mean()


SEEN = [
    *(time_mean, spread_of_packed_files, anomaly, monthly_anomaly, rolling_mean, monthly_means),
    *(maps_to_series, whole_result, weighted_mean, symmetric_sum, matrix_product, own_function),
    *(delayed_calls, few_groups, many_groups, filtered_rows, lookup_join, sorted_table, csv_counts),
]
UNSEEN = [
    *(correlation, trend, coarser_grid, hot_days, blurred_maps, singular_values, written_copy),
    *(distinct_customers, text_lengths, self_join),
]
