"""What `%memcheck` evaluates of a pasted line. It computes nothing and changes nothing."""

import hashlib

import pytest
from support.miniature import IMPORTS, Miniature, write_data

SETUP = """
import sqlite3, zarr, dask.dataframe as dd, nbmemkit as mk, matplotlib.pyplot as plt
def explode(block):
    raise RuntimeError("it ran")
def summary(data):
    return float(data.max())
def log(block):
    open("log.txt", "a").close()
    return block
ds = xr.open_zarr("ocean.zarr")
mine = ds.sst.copy(data=ds.sst.data.map_blocks(explode, meta=ds.sst.data._meta))
small = pd.DataFrame({"a": [1, 2]})
table = dd.from_pandas(small, 2).map_partitions(explode, meta=small)
results, rng, plain = [], np.random.default_rng(0), np.ones((4, 4))
db = sqlite3.connect("t.db"); small.to_sql("t", db); db.commit()
xr.Dataset({"v": ("x", da.zeros(2**23))}).to_zarr("large.zarr", compute=False)
eager = xr.open_zarr("large.zarr", chunks=None)
"""


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    write_data(folder := tmp_path_factory.mktemp("checks"))
    with Miniature() as notebook:
        notebook.start(folder)
        notebook.run(IMPORTS, SETUP)
        notebook.folder = folder
        yield notebook


def checked(notebook, line):
    def state():
        files = {
            path: hashlib.sha1(path.read_bytes()).digest()
            for path in notebook.folder.rglob("*")
            if path.is_file()
        }
        return files, {name: id(value) for name, value in notebook.names.items() if not name.startswith("_")}

    before = state()
    error = notebook.attempt(f"%memcheck {line}")
    assert state() == before
    assert error is None or type(error).__name__ == "UsageError", error
    return notebook.output


@pytest.mark.parametrize(
    "line",
    [
        *(
            "{}.compute().mean()",
            "{}.load().sel(y=0).plot()",
            "{}.values[0].max()",
            "{}.persist().compute().T",
        ),
        *(
            "{}.compute().to_netcdf('means.nc')",
            "np.asarray({}).mean()",
            "{}.plot()[0]",
            "{}.plot.line().axes",
        ),
        *(
            "float(np.array({}.values, dtype='f4'))",
            "{}.to_pandas()",
            "{}.to_dataframe('v')",
            "plt.imshow({})",
        ),
        *("answer = {}.compute()", "{}.compute();", "1 + {}.compute()", "dask.compute({}, scheduler='sync')"),
        *("{}.persist()", "{}.to_pandas().to_sql('t', db, if_exists='replace')", "print({}.values)"),
    ],
)
def test_a_line_is_checked_up_to_where_it_would_compute(notebook, line):
    shown = checked(notebook, line.format("mine.max('time')"))
    assert "This checks `mine.max('time')`" in shown
    assert "Nothing has measured what `explode` needs" in shown


@pytest.mark.parametrize(
    "line",
    [
        "answer = ds.sst.mean();",
        "ds.sel(time=ds.time.values[0]).mean()  # a day",
        "len(table)",
        "table.a.sum()",
    ],
)
def test_these_are_judged(notebook, line):
    assert "should lie between" in (shown := checked(notebook, line)) or "is at least" in shown


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("(mine - mine.mean().compute()).std()", r"check `mine.mean()` by itself"),
        ("mine.persist().mean()", "check `mine` by itself"),
        ("summary(mine)", "`summary(…)` would compute now"),
        ("eager.v.mean()", "would load its data now"),
        ("ds.to_zarr('ocean.zarr', mode='w', compute=False)", "without the write"),
        ("mk.rechunk(ds, {'time': -1}, 'ocean.zarr', overwrite=True)", "without the write"),
        ("table.to_json(['f.json'])", "without the write"),
        ("small.to_sql('t', db, if_exists='replace')", "`small.to_sql(…)` is not known to be harmless"),
        ("xr.save_mfdataset([ds], ['ocean.nc'])", "not known to be harmless"),
        ("da.store(ds.sst.data, zarr.open_array('d.zarr', mode='w', shape=3))", "not known to be harmless"),
        ("ds.sst.data.map_blocks(log)", "unless it is given `meta=`"),
        ("ds.pipe(log)", "not known to be harmless"),
        ("results.append(mine.max())", "would change `results`"),
        ("mine + rng.normal(size=(4, 4))", "would change `rng`"),
        ("mine * plain.clip(0, 0, plain)", "not known to be harmless"),
        ("mine * np.dot(plain, plain, plain)", "not known to be harmless"),
        ("(kept := mine.max())", "not known to be harmless"),
        ("ds['u'] = ds.sst", "nor an assignment of one to a name"),
        ("mine.max(", "not one Python expression"),
    ],
)
def test_where_it_cannot_be_sure_it_refuses_and_says_why(notebook, line, why):
    assert why in checked(notebook, line)


def test_a_write_that_the_table_of_calls_does_not_foresee_is_stopped(notebook, monkeypatch):
    monkeypatch.setattr("xarray.DataArray.squeeze", lambda _: open("surprise.txt", "w"))  # noqa: SIM115
    assert "tried to write a file" in checked(notebook, "mine.squeeze()")
