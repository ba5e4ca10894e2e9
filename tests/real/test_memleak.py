"""`%%memleak`, `find_leak` and `--lines`."""

import re

import pytest
from support import MiB, linux_only
from support.slurm import LOOPBACK

from nbmemkit.diagnose.process.leaks import Growth

pytestmark = [pytest.mark.live, linux_only]


def judge(kernel, code, repeat=8):
    cell = kernel.run(f"%%memleak --as report --repeat {repeat}\n{code}")
    return cell, *kernel.value("(report.verdict, [f.code for f in report.findings])")


def test_a_leak_is_named_with_its_line_and_its_fix_cures_it(kernel):
    kernel.run("results, runs = [], 0")
    code = "runs += 1\nscratch = np.ones(2**23)\nresults.append(scratch[: 2**20].copy())\ndel scratch"
    cell, verdict, found = judge(kernel, code)
    assert (verdict, found, kernel.value("runs")) == ("leak", ["leak"], 8)
    assert kernel.value("report.findings[0].evidence['kernel']") == pytest.approx(8 * MiB, rel=0.05)
    assert "`results` grows by 8 MiB" in cell.text
    assert "line 4: `results.append(scratch[: 2**20].copy())`" in cell.text
    assert (bool(cell.frames), len(cell.pictures)) == (True, 1)
    assert "`results`, or empty it" in kernel.value("report.findings[0].fix")
    assert judge(kernel, f"{code}\nresults.clear()")[1:] == ("no leak", [])


@pytest.mark.parametrize(
    "code",
    [
        "np.ones(2**23).sum()",
        "once = globals().get('once', None) or [np.ones(2**23)]",
        "c = [np.ones(2**22)]; c.append(c)",
    ],
)
def test_temporaries_caches_and_cycles_are_no_leak(kernel, code):
    assert judge(kernel, code)[1:] == ("no leak", [])


def test_noise_is_not_a_verdict():
    assert (
        Growth.of([size * MiB for size in (100, 140, 95, 150, 110, 130)]).verdict(MiB) == "too noisy to tell"
    )
    assert (
        Growth.of([size * MiB for size in (100, 100, 100, 150, 150, 150)]).verdict(MiB) == "too noisy to tell"
    )


def test_files_and_a_closure_from_python(kernel):
    kernel.run("def make():\n    held = []\n    return lambda: held.append(open('/dev/null'))")
    assert "more open files" in kernel.value("mk.find_leak(make(), repeat=5).findings[0].summary")
    assert "5 or more" in kernel.attempt("%%memleak --repeat 2\n1").stderr


def test_what_a_threads_heap_keeps_is_no_leak(own_kernel):
    own_kernel.run(
        "import os\nfrom concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)"
    )
    own_kernel.run("size, kept = 0, []\nlen(b'1' * 31 * 2**20)  # glibc now keeps buffers up to this size")
    growing = "size += 3 * 2**20\npool.submit(lambda: len(b'1' * size)).result()"
    assert judge(own_kernel, growing)[1:] == ("no leak", [])
    assert judge(own_kernel, "kept.append(pool.submit(os.urandom, 2**21).result())")[1] == "leak"


def test_workers_and_futures(own_kernel):
    own_kernel.run("%memcluster local --workers 1 --memory 1GiB\nfutures = []")
    task = "client.submit(np.ones, 2**21, pure=False)"
    until_dropped = (
        "while any(client.run(lambda dask_worker: len(dask_worker.data)).values()): time.sleep(0.01)"
    )
    assert judge(own_kernel, f"{task}.result()\n{until_dropped}")[1:] == ("no leak", [])
    cell, *result = judge(own_kernel, f"futures.append({task}); futures[-1].exception()")
    assert result == ["leak", ["held-futures", "leak"]]
    assert re.search(r"workers +\+16(\.\d)? MiB .* leak", cell.text)


@pytest.mark.parametrize("kind", ["local", pytest.param("slurm", marks=pytest.mark.slurm)])
def test_clusters_that_are_only_scaled_to_zero(kind, request):
    make = "LocalCluster(n_workers=1, host='127.0.0.1', dashboard_address='127.0.0.1:0')"
    if kind == "slurm":
        request.getfixturevalue("slurm")
        make = f"SLURMCluster(n_workers=1, cores=1, memory='500MiB', **{LOOPBACK})"
    kernel = request.getfixturevalue("own_kernel")
    kernel.run("from distributed import Client, LocalCluster\nfrom dask_jobqueue import SLURMCluster")
    body = f"cluster = {make}\nclient = Client(cluster)\nclient.submit(abs, 1).result()\n"
    _, verdict, found = judge(kernel, body + "client.close(); cluster.close()", repeat=5)
    assert verdict != "leak"
    assert found == []
    cell, verdict, found = judge(kernel, body + "cluster.scale(0)\ndel client, cluster", repeat=5)
    assert "5 clusters that you no longer use" in cell.text
    assert (verdict, found) == ("leak", ["open-clusters", "leak"])


def test_lines_of_functions_from_cells(kernel):
    kernel.run("def earlier():\n    a = np.ones(2**24)\n    del a\n    return 5")
    cell = kernel.run("%%memwatch --lines earlier --lines here\ndef here():\n    return earlier()\nhere()")
    assert cell.result == "5"
    assert re.search(r"2 .* \+128 MiB +1 +a = np.ones\(2\*\*24\)\n.* -128 MiB +1 +del a", cell.text)
    assert "return earlier()" in cell.text
    assert "did you mean 'earlier'" in kernel.attempt("%memwatch --lines erlier earlier()").stderr


def test_beside_a_scheduler_nothing_is_traced_and_the_line_is_still_named(own_kernel):
    own_kernel.run("%memcluster local --workers 1 --memory 1GiB\nimport tracemalloc\nkept, traced = [], []")
    code = "traced.append(tracemalloc.is_tracing())\nkept.append(client.submit(np.ones, 2**21, pure=False).result())"
    cell, verdict, _ = judge(own_kernel, code)
    assert (verdict, own_kernel.value("any(traced)")) == ("leak", False)
    assert re.search(r"`kept` grows by 1[56].*`kept.append\(client.*` in line 3", cell.text)


def test_a_part_is_never_larger_than_the_whole(kernel):
    kernel.run("kept = []")
    cell, _, _ = judge(kernel, "scratch = np.ones(2**23)\nkept.append(np.ones(2**19))")
    whole, *parts = map(float, re.findall(r"([\d.]+) MiB", kernel.value("report.findings[0].summary")))
    assert (whole, max(parts) <= whole) == (pytest.approx(4, rel=0.1), True)
    assert "line 3: `kept.append" in cell.text


def test_growth_under_the_floor_is_said_to_be_that(own_kernel):
    own_kernel.run("kept = []")
    cell, verdict, _ = judge(own_kernel, "kept.append(b'x' * 100_000)", repeat=24)
    assert (verdict, "That is under 128 KiB" in cell.text) == ("no leak", True)
