"""Whatever befalls us, the user's code finishes with its own result and at most one warning."""

import os
import resource
import sys
import time
import warnings
from contextlib import contextmanager

import dask
import psutil
import pytest
from support import MiB, kinds, linux_only, wait_until
from support.clusters import plain_client
from support.workloads import spike

import nbmemkit as mk
from nbmemkit.render.compose import compose
from nbmemkit.watching.recorder import recorder

pytestmark = linux_only


@contextmanager
def watch(expected_warnings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mk.NbmemkitWarning)
        with mk.watch() as recording:
            yield recording
    assert sum(warning.category is mk.NbmemkitWarning for warning in caught) in expected_warnings
    shown = recording._repr_mimebundle_()
    assert (shown["text/plain"], shown["image/png"][:5]) == (repr(recording), "iVBOR")


def sampler():
    return psutil.Process(recorder.sampling.process.pid)


def pieces(recording, label):
    return next(len(curve.pieces) for curve in compose(recording._timeline).curves if curve.label == label)


def test_the_sampler_is_killed():
    with watch({1}) as recording:
        for _ in range(2):
            gaps = kinds(recording).count("gap")
            sampler().kill()
            wait_until(lambda: kinds(recording).count("gap") > gaps)  # noqa: B023
        spike(300 * MiB)
    assert pieces(recording, "main process") == 3
    assert recording.peak() > 300 * MiB


def test_the_disk_is_full_for_a_while():
    """A limit on file size fails writes as a full disk does, part-way through a line."""
    with watch({1}) as recording:
        both, usual = (psutil.Process(), sampler()), resource.getrlimit(resource.RLIMIT_FSIZE)
        try:
            for process in both:
                process.rlimit(
                    resource.RLIMIT_FSIZE, (recorder.sessions[-1].path.stat().st_size + 5, usual[1])
                )
            with mk.mark("lost"):
                recording.peak()
        finally:
            for process in both:
                process.rlimit(resource.RLIMIT_FSIZE, usual)
        spike(300 * MiB)
    assert pieces(recording, "main process") == 2
    assert recording.peak() > 300 * MiB


def test_the_folder_cannot_be_written(monkeypatch):
    monkeypatch.setenv("NBMEMKIT_HOME", "/proc/nbmemkit")
    with watch({1}) as recording:
        spike(300 * MiB)
    assert recording.peak() > 300 * MiB


def test_nothing_can_be_written_at_all(monkeypatch):
    monkeypatch.setenv("NBMEMKIT_HOME", "/proc/nbmemkit")
    monkeypatch.setattr("tempfile.tempdir", "/proc")
    with watch({1}) as recording:
        pass
    assert "no samples" in repr(recording)


def test_the_scheduler_disappears():
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with impatient, plain_client() as client, watch({0, 1}) as recording:
        assert client.submit(abs, -1).result() == 1
        client.sync(client.cluster.scheduler.close)
    assert recording.peak("worker")


def test_the_client_is_closed():
    # Closed inside its own `with`, a client stays Dask's default scheduler.
    with dask.config.set(scheduler=None), plain_client() as client, watch({0}) as recording:
        client.submit(spike, 300 * MiB).result()
        client.close()
    assert (recording.peak("worker") > 300 * MiB, recording.findings) == (True, [])


def test_a_worker_hangs():
    with plain_client(2) as client:
        frozen = psutil.Process(client.submit(os.getpid, workers=[0]).result())
        with watch({0}) as outer:
            outer.peak("worker")
            frozen.suspend()
            try:
                with watch({0}) as inner:
                    assert client.submit(abs, -1, workers=[1]).result() == 1
            finally:
                frozen.resume()
    assert "1 of 2 reporting" in compose(inner._timeline).notes
    assert (pieces(outer, "worker 0"), pieces(outer, "worker 1")) == (2, 1)


@pytest.mark.parametrize(
    ("module", "name"),
    [("remote.fetches", "_objects_in"), ("remote.agent", "results_of"), ("journal.records", "event")],
)
def test_a_fault_of_ours_on_a_worker_fails_no_task(module, name):
    def sabotage():
        shipped = [
            m for key, m in sys.modules.items() if key.startswith("_nbmemkit") and key.endswith(module)
        ]
        for copy in shipped:
            setattr(copy, name, None)
        return len(shipped)

    with plain_client() as client, watch({1}):
        assert all(client.run(sabotage).values())
        assert client.submit(lambda: time.sleep(0.2) or [1] * 2000).result() == [1] * 2000


def test_clear_output_and_fork_in_a_cell(kernel):
    cell = kernel.run("%%memwatch\nfrom IPython.display import clear_output\nclear_output()\n5")
    assert (cell.result, len(cell.pictures), cell.stderr) == ("5", 1, "")
    kernel.run("import multiprocessing as mp, warnings; warnings.simplefilter('ignore', DeprecationWarning)")
    kernel.run("@mk.mark\ndef double(n):\n    with mk.watch(live=False): return 2 * n")
    cell = kernel.run(
        "%%memwatch\nwith mp.get_context('fork').Pool(2) as pool: out = pool.map(double, range(3))\nout"
    )
    assert (cell.result, len(cell.pictures), cell.stderr) == ("[0, 2, 4]", 1, "")
