"""Sizes that are told without loading, against the real ones. The limit is 600 MiB on one core."""

import gc
import re
import subprocess
import sys
import tracemalloc

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from support import MiB, codes
from support.datasets import nothing_computed
from support.fixes import shown_call

import nbmemkit as mk
from nbmemkit.api.checking import check_named
from nbmemkit.graphs.tables import read_tables
from nbmemkit.probes.tables.columns import columns_of
from nbmemkit.probes.tables.keys import join_of

rng = np.random.default_rng(0)
ROWS = 200_000


@pytest.fixture(autouse=True)
def _small_machine(monkeypatch):
    monkeypatch.setenv("MEM_LIMIT", "600M")
    monkeypatch.setenv("CPU_LIMIT", "1")
    monkeypatch.setattr("nbmemkit.api.forecasting.own_rss", lambda: 150 * 2**20)


def judge(table):
    with nothing_computed():
        return mk.check(table)


def source_of(table):
    with nothing_computed():
        return read_tables([table], "", "check").tables[0]


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "small": rng.integers(0, 9, ROWS),
            "float": rng.random(ROWS).round(4),
            "place": rng.choice(["north atlantic", "indian ocean", "south pacific"], ROWS),
            "note": [f"sample {number:012}" for number in range(ROWS)],
            "remark": [None if number % 200 != 50 else "x" * 300 for number in range(ROWS)],
        }
    )


READERS = {
    "parquet": ("t.parquet", lambda path: dd.read_parquet(path)),
    "row groups": ("t.parquet", lambda path: dd.read_parquet(path, split_row_groups=2)),
    "Arrow's file system": ("t.parquet", lambda path: dd.read_parquet(path, filesystem="arrow")),
    "columns that Dask leaves out": ("t.parquet", lambda path: dd.read_parquet(path)[["place"]]),
    "blocks": ("t.csv", lambda path: dd.read_csv(path, blocksize="2MB")),
    "some columns of a CSV file": ("t.csv", lambda path: dd.read_csv(path, usecols=["small"])),
    "text that is mostly missing": ("t.parquet", lambda path: dd.read_parquet(path, columns=["remark"])),
    "gzip": ("t.csv.gz", lambda path: dd.read_csv(path, blocksize=None)),
    "zip": ("t.zip", lambda path: dd.read_csv(path, blocksize=None, compression="zip")),
}


@pytest.mark.parametrize("name", READERS)
def test_estimates_are_near_the_real_sizes(name, mixed, tmp_path):
    file, read = READERS[name]
    if file.endswith("parquet"):
        mixed.to_parquet(tmp_path / file, row_group_size=ROWS // 8)
    else:
        mixed.drop(columns="remark").to_csv(tmp_path / file, index=False)
    table = read(str(tmp_path / file))
    step, real = source_of(table), table.memory_usage_per_partition(deep=True).compute()
    assert step.partitions == len(real)
    assert (step.nbytes, step.piece.nbytes) == pytest.approx((real.sum(), real.max()), rel=0.25)


def test_of_many_files_a_few_footers_are_read_and_the_largest_is_found(tmp_path, monkeypatch):
    for number in range(300):
        rows = 50_000 if number == 131 else 1000
        parquet.write_table(pa.table({"x": rng.random(rows)}), tmp_path / f"{number:03}.parquet")
    table, asked, read = dd.read_parquet(tmp_path), [], parquet.read_metadata
    monkeypatch.setattr(
        parquet, "read_metadata", lambda path, **more: asked.append(path) or read(path, **more)
    )
    piece = source_of(table).piece
    assert (piece.file[-11:], piece.nbytes, len(asked) < 30) == ("131.parquet", 400_000, True)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    table = pa.table(dict.fromkeys("abcd", np.zeros(5_000_000)))
    parquet.write_table(table, folder / "one.parquet", row_group_size=len(table))
    parquet.write_table(table, folder / "groups.parquet", row_group_size=500_000)
    pd.DataFrame({"text": ["x" * 2000] * 70_000}).to_csv(folder / "text.csv.gz", index=False)
    (folder / "texts").mkdir()
    texts = pa.table({"text": ["x" * 1000] * 40_000, **dict.fromkeys("abcdefgh", np.zeros(40_000))})
    for number in range(16):
        parquet.write_table(texts, folder / f"texts/{number}.parquet")
    return folder


TOO_LARGE = {
    "has a row group of 153 MiB": (
        lambda folder: dd.read_parquet(folder / "one.parquet").sum(),
        lambda folder: dd.read_parquet(folder / "one.parquet").a.sum(),
    ),
    "with its 10 row groups": (
        lambda folder: dd.read_parquet(folder / "groups.parquet").sum(),
        lambda folder: dd.read_parquet(folder / "groups.parquet", split_row_groups=True).sum(),
    ),
    "compressed with gzip": (
        lambda folder: dd.read_csv(folder / "text.csv.gz", blocksize=None).count(),
        None,
    ),
    "Dask gathers 4 files": (
        lambda folder: dd.read_parquet(folder / "texts").text.str.len().sum(),
        lambda folder: dd.read_parquet(folder / "texts").a.sum(),
    ),
    "joins 10 partitions into 1": (
        lambda folder: dd.read_parquet(folder / "groups.parquet", split_row_groups=True).repartition(
            npartitions=1
        ),
        lambda folder: (
            dd.read_parquet(folder / "groups.parquet", split_row_groups=True).repartition(npartitions=5).sum()
        ),
    ),
    "one `_metadata` file": (
        lambda folder: wide().to_parquet(folder / "out", write_metadata_file=True, compute=False),
        lambda folder: wide().to_parquet(folder / "out", compute=False),
    ),
}


def wide():
    empty = pd.DataFrame(dict.fromkeys(map(str, range(100)), np.zeros(0)))
    return dd.from_map(lambda _: empty, range(3000), meta=empty)


@pytest.mark.parametrize("words", TOO_LARGE)
def test_a_partition_that_is_too_large_says_why(words, large):
    sick, healthy = TOO_LARGE[words]
    first = judge(sick(large)).findings[0]
    assert (first.code, words in first.summary) == ("partition-too-large", True), first
    assert not healthy or [one for one in judge(healthy(large)).findings if one.severity != "info"] == []


def test_a_fan_out_is_foreseen_from_memory_and_from_statistics(large, tmp_path):
    trips = dd.read_parquet(large / "groups.parquet", split_row_groups=True)
    prices = pd.DataFrame({"a": np.arange(3000) % 100, "price": 1.0})
    prices.to_parquet(tmp_path / "prices.parquet")
    for other in (prices, dd.read_parquet(tmp_path / "prices.parquet")):
        first = judge(trips.merge(other.astype({"a": "f8"}), on="a").sum()).findings[0]
        assert (first.code, first.evidence["factor"]) == ("join-fan-out", 30)
    assert codes(judge(trips.merge(prices.astype("f8").drop_duplicates("a"), on="a").sum())) == []


def test_skew_is_foreseen_from_memory_and_from_missing_values(tmp_path):
    keys = np.where(np.arange(6_000_000) % 10 < 8, np.nan, np.arange(6_000_000))
    frame = pd.DataFrame({"user": keys, "x": 1.0})
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=500_000)
    for table in (dd.from_pandas(frame, 12), dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True)):
        (finding,) = judge(table.shuffle("user").map_partitions(len)).findings
        assert re.match(r"`user` is missing in about (79|80|81)% of the rows", finding.summary)
    assert codes(judge(dd.from_pandas(frame.assign(user=frame.index), 12).shuffle("user").sum())) == []


@pytest.mark.parametrize(
    "work",
    [
        lambda t: t.set_index("small").head(3, compute=False),
        lambda t: t.sort_values("float")[["note"]],
        lambda t: t.repartition(partition_size="1MB").small.sum(),
        lambda t: t.set_index("note").merge(t, left_index=True, right_on="note").float_x.mean(),
        lambda t: t.groupby(t.small % 2).float.agg(["sum", "max"]),
        lambda t: t.groupby(["small", "place"]).float.std(),
        lambda t: dd.concat([t, t]).query("small > 2").drop_duplicates("place"),
        lambda t: t.float.rolling(3).mean().cumsum().nlargest(3),
        lambda t: t.assign(when=dd.to_datetime(t.small)).when.dt.year.value_counts(),
        lambda t: t.astype({"place": "category", "small": "Int8"}).index,
        lambda t: t.describe(),
        lambda t: t.set_index("small").float.size,
        lambda t: t.merge(t, on="small", how="leftsemi").float.sum(),
    ],
)
def test_everyday_work_is_read_without_computing_or_alarm(work, mixed):
    report = judge(work(dd.from_pandas(mixed, 4)))
    assert (codes(report), "could not be read" in repr(report)) == ([], False), report


def test_what_cannot_be_read_is_not_judged(mixed, tmp_path, monkeypatch):
    monkeypatch.delenv("MEM_LIMIT")  # the watch would hold this process's real size against it
    for number in range(3):
        mixed.head(9).to_parquet(tmp_path / f"{number}.parquet")
    table = dd.read_parquet(tmp_path)
    (tmp_path / "2.parquet").write_bytes(b"PAR1 damaged")
    shown = repr(judge(table))
    assert ("could not be read" in shown, "No problem found" in shown) == (True, False)
    with mk.watch() as recording:
        assert len(table.partitions[0].compute()) == 9
        with pytest.raises(pa.ArrowInvalid):
            table.compute()
    assert codes(recording) == []


def test_remote_files_are_sized_and_those_out_of_reach_are_not_judged(s3, mixed):
    dd.from_pandas(mixed[["float"]], 2).to_parquet("s3://bucket/t", storage_options=s3, write_index=False)
    assert source_of(dd.read_parquet("s3://bucket/t", storage_options=s3)).nbytes == 8 * ROWS
    table = dd.read_parquet("s3://bucket/t", storage_options=s3, split_row_groups=False)
    fsspec.filesystem("s3", **s3).rm("bucket/t", recursive=True)
    assert "could not be read" in repr(judge(table))


def test_a_csv_file_without_rows(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n")
    assert "could not be read" not in repr(judge(dd.read_csv(tmp_path / "t.csv")))


COLUMNS = {
    "category": lambda: pd.Series([f"station {n % 700:020}" for n in range(ROWS)], dtype=object),
    "category of Arrow text": lambda: pd.Series([f"station {n % 70:020}" for n in range(ROWS)], dtype="str"),
    "category of shared strings": lambda: pd.Series(["north", "south", None] * ROWS, dtype=object),
    "category in runs": lambda: pd.Series(
        np.repeat([f"station {n:012}" for n in range(8000)], 50), dtype="str"
    ),
    "category with a long tail": lambda: pd.Series(
        [f"station {n:020}" for n in np.random.default_rng(0).zipf(1.2, 2 * ROWS)], dtype="str"
    ),
    "Arrow strings": lambda: pd.Series([f"{n:020}" for n in range(ROWS)], dtype=object),
    "a narrower integer": lambda: pd.Series(np.arange(2 * ROWS) % 100),
    "a narrower integer, with one outlier": lambda: pd.Series([*[1] * 2 * ROWS, -40_000]),
    "a sparse form": lambda: pd.Series(np.where(np.arange(2 * ROWS) % 20, 0, 0.5)),
    "a sparse form of gaps": lambda: pd.Series(np.where(np.arange(2 * ROWS) % 20, np.nan, 0.5)),
}


def allocated():
    gc.collect()
    return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()


@pytest.mark.parametrize("name", COLUMNS)
def test_a_conversion_saves_what_is_said_and_loses_nothing(name):
    tracemalloc.start()
    try:
        names = {"pd": pd, "table": COLUMNS[name]().to_frame("it's")}
        (finding,) = check_named(names["table"], "table", {}).findings
        before = allocated()
        exec(shown_call(finding), names)
        saved = before - allocated()
    finally:
        tracemalloc.stop()
    assert (finding.code, name.startswith(columns_of(COLUMNS[name]())[0].better)) == ("wasteful-dtype", True)
    assert finding.evidence["size"] == pytest.approx(saved, rel=0.2)
    assert ("overflow" in finding.fix) == ("integer" in name)
    now, original = (
        one.astype(object).fillna("gap").tolist() for one in (names["table"]["it's"], COLUMNS[name]())
    )
    assert now == original


@pytest.mark.parametrize(
    "column",
    [
        rng.random(ROWS),
        rng.integers(0, 2**40, ROWS),
        pd.Categorical(["a", "b"] * ROWS),
        pd.array([f"{n:020}" for n in range(ROWS)], "string[pyarrow]"),
        np.array([1, "1", True] * ROWS, object),
        np.array([1, True, *["north", "south"] * ROWS], object),
        pd.arrays.ArrowExtensionArray(pa.array(["abc"] * ROWS, pa.string_view())),
        pd.Series([[1], {}] * ROWS).to_numpy(),
        pd.array([1, None] * ROWS, "Int8"),
        pd.date_range("2000", periods=ROWS, freq="s", tz="UTC"),
        np.zeros(0),
    ],
)
def test_a_column_that_nothing_would_shrink_safely_is_left_alone(column):
    assert "No problem found" in repr(mk.check(pd.DataFrame({"x": column})))


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "a"],
        pd.date_range("2000", periods=2),
        pd.MultiIndex.from_product([["a"], [1, 2]]),
        [0.5, np.nan],
    ],
)
def test_conversions_run_whatever_the_columns_are_called(labels):
    names = {"pd": pd, "table": pd.DataFrame(np.ones((ROWS, 2), int), columns=labels)}
    exec(shown_call(check_named(names["table"], "table", {}).findings[0]), names)
    assert names["table"].dtypes.tolist() == ["int8", "int8"]


def test_text_in_many_chunks_is_not_copied():
    code = """
import pandas as pd, pyarrow as pa, nbmemkit as mk
table = pd.concat([pd.DataFrame({"s": [f"{n % 9:050}" for n in range(20_000)]}, dtype="str") for _ in range(30)])
before = pa.default_memory_pool().max_memory()
assert "only about 9 different" in repr(mk.check(table))
print(pa.default_memory_pool().max_memory() - before)"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 2 * MiB


def test_a_selective_merge_is_no_fan_out(tmp_path):
    pd.DataFrame({"k": np.arange(2_000_000) % 1000, "x": 1.0}).to_parquet(tmp_path / "t.parquet")
    few = pd.DataFrame({"k": np.arange(1000) % 2, "y": 1.0})
    assert codes(judge(dd.read_parquet(tmp_path / "t.parquet").merge(few, on="k").sum())) == []


def test_a_wide_table_is_told_from_some_of_its_columns():
    (finding,) = mk.check(pd.DataFrame(np.tile([0, 0.5], (1000, 1500)))).findings
    assert finding.evidence["table"] == pytest.approx(8 * 1000 * 3000)
    assert finding.evidence["size"] == pytest.approx(4 * 1000 * 3000, rel=0.2)
    assert "Other columns are like these" in finding.summary


@given(st.integers(2, 2000), st.integers(20_000, 60_000), st.floats(0, 0.5), st.integers(0, 9))
def test_the_rows_of_a_merge_are_estimated_well(values, rows, hot, seed):
    rng = np.random.default_rng(seed)
    left, right = (np.where(rng.random(n) < hot, 0, rng.integers(0, values, n)) for n in (5 * rows, rows))
    real = np.bincount(left, minlength=values) @ np.bincount(right, minlength=values)
    assert join_of(["k"], [left], [right], 16).rows == pytest.approx(real, rel=0.05)


def test_a_recording_holds_no_key_values(tmp_path):
    people = pd.DataFrame({"name": ["Ada" + "Lovelace", "Emmy" + "Noether"] * 1500, "x": 1.0})
    with mk.watch(save=tmp_path / "r.memrec"):
        people.merge(people, on="name")
        people.groupby("name").x.apply(len)
        dd.from_pandas(people, 3).shuffle("name").compute()
    text = (tmp_path / "r.memrec").read_text()
    assert all(f'"{kind}"' in text for kind in ("join", "groups", "computation"))
    assert not any(name in text for name in people.name.unique())


@pytest.mark.parametrize(
    "merge",
    [
        lambda a, b: a.merge(b, how="cross"),
        lambda a, b: a.set_index("k").join(b.set_index("k").add_suffix("2")),
        lambda a, b: a.merge(b.astype({"k": "category"}), on=["k", "text"], how="outer"),
        lambda a, b: a.merge(b.set_index("k"), left_on="k", right_index=True),
        lambda a, b: a.merge(b.astype({"k": "Int16"}), on="k", how="left"),
    ],
)
def test_every_form_of_merge_is_heard_and_gives_its_own_result(merge, tmp_path):
    a = pd.DataFrame({"k": np.arange(1200) % 2, "text": "x"})
    with mk.watch(save=tmp_path / "r.memrec"):
        watched = merge(a, a)
    pd.testing.assert_frame_equal(watched, merge(a, a))
    assert f'"rows":{len(watched)},' in (tmp_path / "r.memrec").read_text().replace(" ", "")


def test_other_libraries_tables_are_sized_without_importing_any():
    code = """
import sys, numpy as np, nbmemkit as mk
mk.why()
assert not {"pyarrow", "polars", "scipy.sparse", "pandas"} & {*sys.modules}
import polars, pyarrow, scipy.sparse
arrow = pyarrow.table({"x": pyarrow.repeat(1.0, 5 * 2**20)})
polar = polars.DataFrame({"x": polars.int_range(6 * 2**20, eager=True)})
sparse = scipy.sparse.eye_array(4 * 2**20, format="csr")
print(mk.why())"""
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    sizes = {
        name: float(size) * MiB
        for name, size in re.findall(r"(arrow|polar|sparse) +\w+ +([\d.]+) MiB", shown)
    }
    assert sizes == pytest.approx({"arrow": 40 * MiB, "polar": 48 * MiB, "sparse": 64 * MiB}, rel=0.02)
