"""Each case in real kernels: the cause comes first, and its fix is quiet and gives the values of the original.

The original's values come from a kernel with no limit, which must be quiet too.
"""

import os
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from gallery.cases import CASES, IMPORTS
from support import lengthy_except, limited, linux_only
from support.kernels import Cell

pytestmark = [
    linux_only,
    pytest.mark.timeout(600),
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
]

ROOMY = "%memcluster local --workers 1 --threads 1 --memory 5GiB"
FINDINGS = "[(f.code, f.summary, f.fix) for f in __import__('nbmemkit').last().findings]"


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery")
    axes = {"time": pd.date_range("2000", periods=1460), "y": np.arange(256.0), "x": np.arange(256.0)}
    values = (da.arange(1460.0, chunks=20) ** 2 % 97)[:, None, None] + np.add.outer(
        axes["y"] % 7, axes["x"] % 5
    )
    ocean = xr.Dataset({"sst": (list(axes), values)}, axes)
    ocean.to_zarr(folder / "ocean.zarr")
    for half in (0, 1):
        ocean.isel(time=slice(730 * half, 730 * (half + 1))).to_netcdf(folder / f"{half}.nc")
    archive = zarr.open_group(folder / "archive.zarr", mode="w")
    for number in range(60):
        sizes = {"shape": (10**6, 90, 180), "chunks": (1, 90, 180), "dimension_names": list(axes)}
        archive.create_array(f"v{number}", dtype="f4", fill_value=1, **sizes)
    zarr.consolidate_metadata(folder / "archive.zarr")
    return folder


def notebook(folder, case, cluster):
    """After the earlier cells. Without a cluster, it is killed at its limit."""
    return limited.notebook(folder, cluster, IMPORTS, case.earlier, limited=cluster is None)


def run_into_trouble(kernel, code):
    """Interrupts it once the live view says that it has stalled. Returns whether the kernel lives."""
    request = kernel.send(code)
    cell = kernel.follow(
        request, Cell(), until=lambda cell: any("stalled" in frame for frame in cell.frames[-1:])
    )
    if not cell.status:
        kernel.manager.interrupt_kernel()
        cell = kernel.follow(request, cell)
    return cell.status != "died"


def answer_of(kernel):
    kernel.run("np.save('answer.npy', np.asarray(answer))")
    return np.load(kernel.folder / "answer.npy")


def use_the_fix(kernel, fix, case):
    kernel.run("'client' in globals() and client.wait_for_workers(1)")
    kernel.run("%%memwatch --as cured\n" + fix)
    left = kernel.value("{f.code: f.summary for f in cured.findings}")
    assert {*left} <= ({"spilling"} if case.may_spill else set()), (left, fix)
    return answer_of(kernel)


USUAL = (
    "anomaly",
    "file-sized-chunks",
    "persisting",
    "no-chunks",
    "large-arguments",
    "building-on-tiny-chunks",
)


@pytest.mark.parametrize("name", lengthy_except(CASES, *USUAL))
def test_case(name, data, tmp_path):
    case = CASES[name]
    os.symlink(data, tmp_path / "data")
    with notebook(tmp_path, case, case.cluster) as kernel:
        lives = run_into_trouble(kernel, f"%%memwatch --as watched\n{case.cell}")
        if not lives:
            kernel.restart(now=True)
        findings = kernel.value(
            FINDINGS.replace("__import__('nbmemkit').last()", "watched") if lives else FINDINGS
        )
        print(*(f"[{code}] {summary}\n{fix}" for code, summary, fix in findings[:2]), sep="\n")
        code, summary, fix = findings[0]
        assert (code, bool(re.search(case.says, summary))) == (case.code, True)
        if not lives:  # then the fix needs no earlier cell
            kernel.run("%load_ext nbmemkit")
            kernel.run(fix)
        else:
            cured = use_the_fix(kernel, fix, case)
    if not lives:
        with notebook(tmp_path, case, case.cluster) as kernel:
            cured = use_the_fix(kernel, fix, case)
    with notebook(tmp_path, case, ROOMY if "client" in case.cell else "pass") as kernel:
        kernel.run("%%memwatch --as roomy\n" + case.cell)
        np.testing.assert_allclose(cured, answer_of(kernel), rtol=1e-9, atol=1e-9)
        assert kernel.value("[f.code for f in roomy.findings]") in (
            [],
            ["data-in-graph"] if "client" in case.cell else [],
        )
