"""`watch` without a cluster."""

import asyncio
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import MiB, kinds, linux_only
from support.workloads import resident, spike

import nbmemkit as mk
from nbmemkit.probes.system.cgroup import find_cgroup

pytestmark = linux_only


def test_the_table_has_the_process_its_job_and_its_node():
    with mk.watch() as recording:
        pass
    table = recording.to_dataframe()
    assert list(table.columns) == ["time", "role", "source", "metric", "value"]
    metrics = table.groupby("role").metric.agg(set)
    assert metrics["main"] >= {"rss", "limit"}
    assert metrics["node"] >= {"available", "slab", "swap"}
    assert not find_cgroup() or metrics["job"] >= {"usage", "cache", "shmem"}
    assert table.time.between(0, recording.duration).all()


def test_a_grandchild_is_recorded_and_the_sampler_is_not():
    grandchild = "import time; x = b'1' * 150 * 2**20; time.sleep(1)"
    with mk.watch() as recording:
        subprocess.run(["sh", "-c", f'"$0" -c "{grandchild}"; true', sys.executable], check=True)
    assert recording.peak("child") == pytest.approx(160 * MiB, abs=10 * MiB)
    sampler = mk.watching.recorder.recorder.sampling.process.pid
    assert not recording.to_dataframe().source.str.endswith(f" {sampler}").any()


def test_a_sleeping_child_whose_thread_wakes_is_read_again():
    child = """import threading, time
def wake(): time.sleep(0.4); len(b'1' * 150 * 2**20); time.sleep(0.4)
threading.Thread(target=wake).start()"""
    with mk.watch() as recording:
        subprocess.run([sys.executable, "-S", "-c", child], check=True)
    assert recording.peak("child") == pytest.approx(160 * MiB, abs=10 * MiB)


def test_marks():
    @mk.mark
    def bare():
        return 1

    @mk.mark("named")
    async def waiting():
        return bare() + 1

    assert bare() == 1
    with mk.watch() as recording, mk.mark("outer"):
        assert asyncio.run(waiting()) == 2
    marks = [(event.kind, event.details["label"]) for event in recording.events if "mark" in event.kind]
    assert marks == [("mark", n) for n in ("outer", "named", "bare")] + [
        ("mark-end", n) for n in ("bare", "named", "outer")
    ]


def test_a_mark_covers_the_run_of_a_generator():
    @mk.mark
    def plain():
        with mk.mark("inside"):
            return (yield 1)

    @mk.mark
    async def asynchronous():
        with mk.mark("inside"):
            yield (yield 1)

    async def drive(generator):
        return [await generator.asend(None), await generator.asend(2), *[item async for item in generator]]

    with mk.watch() as recording:
        generator = plain()
        assert next(generator) == 1
        with pytest.raises(StopIteration, match="2"):
            generator.send(2)
        assert asyncio.run(drive(asynchronous())) == [1, 2]
    labels = [event.details["label"] for event in recording.events]
    assert labels == [
        label for name in ("plain", "asynchronous") for label in (name, "inside", "inside", name)
    ]


def test_a_recording_can_be_read_while_it_runs():
    with mk.watch(interval=60) as recording:
        before = recording.peak()
        with resident(100 * MiB):
            assert recording.peak() - before == pytest.approx(100 * MiB, rel=0.05)


def test_an_error_passes_through_and_the_recording_is_saved(tmp_path):
    with pytest.raises(ZeroDivisionError), mk.watch(save=tmp_path / "out.memrec") as recording:
        spike(hold=1 / 0)
    assert kinds(mk.load(tmp_path / "out.memrec")) == ["error"]
    assert mk.load(tmp_path / "out.memrec").peak() == recording.peak()


def test_the_journal_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("NBMEMKIT_HOME", str(tmp_path / "home"))
    with mk.watch():
        pass
    (journal,) = Path(os.environ["NBMEMKIT_HOME"]).glob("*.memrec")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (journal, journal.parent)] == [0o600, 0o700]


def test_bad_arguments():
    with pytest.raises(mk.NbmemkitError, match="interval=0"):
        mk.watch(interval=0)
    with pytest.raises(mk.NbmemkitError, match=r"distributed\.Client"):
        mk.watch(client="tcp://somewhere")
    with mk.watch() as recording:
        pass
    with pytest.raises(mk.NbmemkitError, match="did you mean 'worker'"):
        recording.peak("workers")
    with pytest.raises(mk.NbmemkitError, match="has no worker"):
        recording.peak("worker")
