"""Everyday work raises no alarm. `HEALTHY_RUNS=5` repeats each workload."""

import os

import pytest
from support.datasets import write_large

pytestmark = pytest.mark.live

WORKLOADS = {
    "a large array": "a = np.ones((6000, 6000))",
    "a matrix product": "m = rng.random((1200, 1200)); (m @ m).sum()",
    "sorting": "np.sort(rng.random(5_000_000))[0]",
    "a Fourier transform": "abs(np.fft.fft2(rng.random((1500, 1500)))).max()",
    "stacking a list": "stack = np.stack([rng.random((500, 500)) for _ in range(80)])",
    "a Python loop": "squares = {n: n * n for n in range(1_000_000)}",
    "saving and loading": "np.save('a.npy', np.ones(20_000_000)); b = np.load('a.npy')",
    "a subprocess": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import numpy'])",
    "a plot": "import matplotlib.pyplot as plt; plt.imshow(rng.random((800, 800))); plt.show()",
    "a groupby": "table.groupby('key').value.agg(['mean', 'std'])",
    "a merge": "table.merge(table.drop_duplicates('key'), on='key').shape",
    "a CSV round trip": "table.head(200_000).to_csv('t.csv'); pd.read_csv('t.csv').describe()",
    "a pivot": "table.assign(column=table.index % 7).pivot_table('value', 'key', 'column')",
    "a Dask merge": "len(orders.merge(dd.from_pandas(shops, 4), on='key', broadcast=False))",
    "a merge with a pandas table": "orders.merge(shops, how='left').groupby('town').value.sum().compute()",
    "a small one-to-many merge": "len(shops.merge(table.head(50_000)).merge(pd.concat([shops, shops]), on='key'))",
    "a new index": "orders.set_index('key').loc[5:9].compute()",
    "sorting a table": "orders.sort_values('value').head()",
    "a function of each group": "orders.groupby('key').value.apply(len, meta=('value', int)).compute()",
    "an uneven key": "orders.assign(key=orders.key.clip(lower=700)).shuffle('key').map_partitions(len).compute()",
    "a parquet round trip": "orders.to_parquet('p', write_metadata_file=True); dd.read_parquet('p').max().compute()",
    "a Dask CSV round trip": "orders.partitions[:2].to_csv('c/*.csv'); dd.read_csv('c/*.csv').describe().compute()",
    "persisting a table": "rows = orders.persist(); rows.key.nunique().compute(); del rows",
    "a whole small table": "orders.drop_duplicates('key').repartition(npartitions=1).compute()",
    "a table from xarray": "ds.t2m.isel(time=slice(8)).to_dataframe()",
    "one file without Dask": "xr.open_dataset('nc/00.nc').t2m.mean('time')",
    "a mean": "ds.t2m.mean('time').compute()",
    "a standard deviation": "ds.t2m.std('time').compute()",
    "a climatology": "ds.t2m.groupby('time.month').mean().compute()",
    "a rolling mean": "ds.t2m.rolling(time=5).mean().max().compute()",
    "a time series": "ds.t2m.isel(lat=5, lon=5).values",
    "writing Zarr": "mk.to_zarr(ds - 273.15, 'out.zarr', mode='w', consolidated=False)",
    "persisting": "kept = ds.persist(); float(kept.t2m.max())",
    "many small tasks": "sum(client.gather(client.map(abs, range(1000), pure=False)))",
    "a bag": "import dask.bag as db; db.range(400_000, 4).map(abs).sum().compute()",
    "threads": "ds.t2m.sum().compute(scheduler='threads')",
}


@pytest.fixture(
    scope="module", params=["--workers 2 --threads 1 --memory 1GiB", "--workers 1 --threads 4 --memory 2GiB"]
)
def notebook(kernel, request):
    if not (kernel.folder / "nc").exists():
        write_large(kernel.folder / "nc")
    kernel.run(f"kept = None\n%memcluster local {request.param}\n%memopen nc/*.nc")
    kernel.run("import pandas as pd, xarray as xr\nrng = np.random.default_rng(0)")
    kernel.run(
        "table = pd.DataFrame({'key': rng.integers(0, 1000, 2_000_000), 'value': rng.random(2_000_000)})"
    )
    kernel.run(
        "import dask.dataframe as dd\nshops = pd.DataFrame({'key': range(1000), 'town': ['a', 'b'] * 500})"
    )
    kernel.run("orders = dd.from_pandas(table, npartitions=8)")
    return kernel


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_alarm(notebook, name):
    for _ in range(int(os.environ.get("HEALTHY_RUNS", "1"))):
        cell = notebook.run(f"%%memwatch --as rec\n{WORKLOADS[name]};")
        assert notebook.value("[f.code for f in rec.findings]") == [], cell.text
        assert "nbmemkit" not in cell.stderr


def test_nor_does_memwhy_after_all_that(notebook):
    assert notebook.value("[f.summary for f in mk.why().findings if f.severity != 'info']") == []
