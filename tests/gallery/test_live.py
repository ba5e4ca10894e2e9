"""Each case in real kernels: the cause comes first, and its fix is quiet and gives the values of the original.

With `--record`, the journals that test_replay.py reads are written again.
"""

import re

import numpy as np
import pytest
from gallery import journals
from gallery.cases import CASES, FOR_EACH_HOOK
from support import limited, linux_only
from support.fixes import is_advice, uncommented
from support.kernels import Cell

import nbmemkit as mk

pytestmark = [
    linux_only,
    pytest.mark.timeout(600),
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
]
ROOMY = "%memcluster local --workers 1 --threads 1 --memory 5GiB"


@pytest.fixture(scope="session")
def data_of(tmp_path_factory):
    folders = {}

    def make(module):
        if module not in folders:
            module.write_data(folder := tmp_path_factory.mktemp("data"))
            folders[module] = folder
        return folders[module]

    return make


def watch(kernel, code, path):
    """Saves the recording, from a new kernel if this one dies. A cell that has stalled is interrupted."""
    request = kernel.send(f"%%memwatch --as watched\n{code}")
    cell = kernel.follow(
        request, Cell(), until=lambda cell: any("stalled" in frame for frame in cell.frames[-1:])
    )
    if not cell.status:
        kernel.manager.interrupt_kernel()
        cell = kernel.follow(request, cell)
    if cell.status == "died":
        kernel.restart(now=True)
        kernel.run("%load_ext nbmemkit\nwatched = __import__('nbmemkit').last()")
    kernel.run(f"watched.save({str(path)!r})")
    return cell


def answer_of(kernel):
    kernel.run("np.save('answer.npy', np.asarray(answer))")
    return np.load(kernel.folder / "answer.npy")


@pytest.mark.parametrize(
    "name", [name if name in FOR_EACH_HOOK else pytest.param(name, marks=pytest.mark.live) for name in CASES]
)
def test_case(name, data_of, tmp_path, tmp_path_factory, request):
    case, module = CASES[name]
    (tmp_path / "data").symlink_to(data_of(module))
    troubled, healthy = tmp_path / "troubled.memrec", tmp_path / "healthy.memrec"

    def notebook(cluster=case.cluster):
        return limited.notebook(tmp_path, cluster, module.IMPORTS, case.earlier, limited=cluster is None)

    def run_quietly(kernel, code):
        kernel.run("'client' in globals() and client.wait_for_workers(1)")
        cell = watch(kernel, code, healthy)
        left = {finding.code: finding.summary for finding in mk.load(healthy).findings}
        assert (cell.status, left.keys() - ({"spilling"} if case.may_spill else set())) == ("ok", set()), (
            cell.traceback or left
        )

    with notebook() as kernel:
        died = watch(kernel, case.cell, troubled).status == "died"
        first = mk.load(troubled).findings[0]
        print(f"[{first.code}] {first.summary}\n{first.fix}")
        if request.config.getoption("--record"):
            journals.keep(name, troubled, tmp_path_factory.getbasetemp())
        assert (first.code, bool(re.search(case.says, first.summary))) == (case.code, True)
        assert is_advice(first.fix) == bool(case.cured or (case.twin and case.answer is None))
        fix = case.cured.format(uncommented(first.fix)) if is_advice(first.fix) else first.fix
        is_run_here = not (died or is_advice(first.fix))
        if is_run_here:
            run_quietly(kernel, fix)
            answer = answer_of(kernel)
        elif not is_advice(first.fix) and "run the earlier cells" not in fix:
            kernel.run(fix)  # it needs no earlier cell
    if case.twin or not is_run_here:
        with notebook() as kernel:
            for code in filter(None, [case.twin, not is_run_here and fix]):
                run_quietly(kernel, code)
            answer = answer if is_run_here else fix and answer_of(kernel)
    if case.answer is not None:
        assert answer == case.answer
    elif fix:
        with notebook(ROOMY if "client" in case.cell else "pass") as kernel:
            kernel.run("%%memwatch --as roomy\n" + case.cell)
            np.testing.assert_allclose(answer, answer_of(kernel), rtol=1e-9, atol=1e-9)
            allowed = {"data-in-graph"} if "client" in case.cell else set()
            assert set(kernel.value("[f.code for f in roomy.findings]")) <= allowed

    if request.config.getoption("--record"):
        journals.keep(f"{name}.healthy", healthy, tmp_path_factory.getbasetemp())
    elif name in FOR_EACH_HOOK:
        recorded, now = (
            journals.shape_of(mk.load(path)._timeline)
            for path in (journals.FOLDER / f"{name}.memrec", troubled)
        )
        shared = {kind for kind, _ in recorded} & {kind for kind, _ in now}
        assert {pair for pair in recorded ^ now if pair[0] in shared} == set(), "Run `make journals`."
        assert "code" in shared
