"""`select=` and `chunks=`, against xarray."""

import http.server
import threading

import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given
from hypothesis import strategies as st
from support import file_sets
from support.datasets import climate, write_months

import nbmemkit as mk

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@given(file_sets.file_sets(), st.data())
def test_select_is_sel_on_the_joined_files(tmp_path_factory, files, data):
    datasets, options = files
    paths = file_sets.write(datasets, tmp_path_factory.mktemp("files"))
    try:
        joined = xr.open_mfdataset(paths, **options)
    except ValueError:
        assume(False)
    with joined:
        whole = joined.compute()
        for _ in range(3):
            select = data.draw(file_sets.selections(joined))
            chunks = data.draw(st.sampled_from([None, None, {}, {"t": 2}]))
            try:
                expected = whole.sel(select)
            except Exception:
                with pytest.raises(mk.NbmemkitError):
                    mk.open_dataset(paths, select=select, chunks=chunks, **options)
                continue
            with mk.open_dataset(paths, select=select, chunks=chunks, **options) as opened:
                xr.testing.assert_identical(opened.compute(), expected)
                assert opened.dtypes == expected.dtypes


def test_a_slice_that_hits_one_label_of_a_falling_coordinate_in_each_file(tmp_path):
    halves = [xr.Dataset({"v": ("lat", lat)}, {"lat": lat}) for lat in ([60.0, 55, 50], [45.0, 40, 35])]
    paths = file_sets.write(halves, tmp_path)
    assert mk.open_dataset(paths, select={"lat": slice(51, 44)}).v.values.tolist() == [50, 45]
    assert mk.open_dataset(paths, select={"lat": slice(44, 51)}).sizes == {"lat": 0}
    assert "give the larger end first" in repr(mk.plan_chunks(paths, select={"lat": slice(44, 51)}))


def test_only_the_files_that_hold_the_selection_are_in_the_graph(tmp_path):
    write_months(climate(), tmp_path / "t2m")
    opened = mk.open_dataset(
        tmp_path / "t2m/*.nc", select={"time": slice("2020-02-27", "2020-03-02"), "lon": [9.0, 4.5]}
    )
    reads = [name for name in opened.t2m.data.dask.layers if name.startswith("open_dataset")]
    assert (len(reads), opened.t2m.shape) == (2, (5, 60, 2))


@pytest.mark.parametrize(
    ("chunks", "options", "expected"),
    [
        ({"time": 16}, {}, (16, 15, 16, 13, 16, 15, 16, 13)),
        ({"time": 50}, {}, (50, 50, 20)),
        ({"time": -1}, {}, (120,)),
        ({"time": -1}, {"task_memory": "4MiB"}, (31, 29, 31, 29)),
        (-1, {}, (31, 29, 31, 29)),
        ({"time": 20}, {"select": {"time": slice("2020-01-25", "2020-03-10")}}, (20, 20, 6)),
        ({"time": 7, "lat": 5}, {"whole": "time"}, (120,)),
    ],
)
def test_given_chunks_are_those_of_the_plan_and_of_the_data(months, chunks, options, expected):
    pattern, values = months
    opened, plan = (call(pattern, chunks=chunks, **options) for call in (mk.open_dataset, mk.plan_chunks))
    assert opened.chunks["time"] == expected
    assert plan.chunks == {dim: max(lengths) for dim, lengths in opened.chunks.items()}
    xr.testing.assert_identical(opened.compute(), values.sel(options.get("select", {})))


def test_given_chunks_along_a_new_dimension(tmp_path):
    paths = file_sets.write([climate(4) + member for member in range(3)], tmp_path)
    opened = mk.open_dataset(paths, combine="nested", concat_dim="member", chunks={"member": 2, "time": 3})
    assert opened.t2m.chunks[:2] == ((2, 1), (3, 1))


@pytest.mark.parametrize("query", ["?token=a1", "?X-Amz-Signature=a*b&download"])
def test_a_netcdf_url_with_a_query(tmp_path, query):
    climate(3).to_netcdf(tmp_path / "a.nc")
    content = (tmp_path / "a.nc").read_bytes()

    class OneFile(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            first, _, last = self.headers.get("Range", "=0-").partition("=")[2].partition("-")
            part = content[int(first) : int(last or len(content)) + 1]
            self.send_response(
                (206 if "Range" in self.headers else 200) if self.path.startswith("/a.nc?") else 404
            )
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OneFile) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            opened = mk.open_dataset(f"http://127.0.0.1:{server.server_port}/a.nc{query}")
            np.testing.assert_array_equal(opened.t2m, climate(3).t2m)
        finally:
            server.shutdown()
