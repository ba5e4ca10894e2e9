"""Trimming, adapting and dying, on local clusters."""

import os

import dask
import psutil
import pytest
from distributed import KilledWorker
from support import MiB, codes, kinds, linux_only, wait_until
from support.clusters import hog, long_tasks, plain_client, start_local
from support.fixes import setting
from support.workloads import fragment

import nbmemkit as mk

pytestmark = [pytest.mark.live, linux_only]


@pytest.mark.parametrize(("allocator", "size"), [("balanced", 2**15), ("balanced", 2**20), ("lean", 2**15)])
def test_freed_buffers_go_back_when_the_worker_is_idle(allocator, size):
    with start_local(allocator=allocator) as client:
        worker = psutil.Process(client.submit(os.getpid).result())
        before = worker.memory_info().rss
        survivors = client.submit(fragment, size)
        survivors.exception()
        wait_until(lambda: worker.memory_info().rss - before < 40 * MiB, timeout=20)


def test_dasks_own_preset_keeps_small_buffers():
    with start_local(allocator="dask") as client, mk.watch() as recording:
        survivors = client.submit(fragment, 2**15)
        survivors.exception()
    assert recording.to_dataframe().query("metric == 'unmanaged'").value.iloc[-1] > 400 * MiB


@pytest.mark.parametrize("minimum", [0, 1])
def test_four_long_tasks_get_four_workers_in_one_step(minimum, tmp_path):
    with start_local(workers=None, adapt=(minimum, 4), memory="400MiB") as client, mk.watch() as recording:
        futures = long_tasks(client, 4, tmp_path / "stop")
        wait_until(lambda: sum(map(bool, client.processing().values())) == 4)
        (tmp_path / "stop").touch()
        client.gather(futures)
        steps = [step["n"] for _, step in client.cluster._adaptive.log if step["status"] == "up"]
    assert steps[-1] == 4
    assert len(steps) <= 2 + minimum  # a look may fall between two submissions
    assert codes(recording) == []


def test_a_cluster_that_does_not_scale_and_its_fix(tmp_path):
    with plain_client(1) as client:
        cluster = client.cluster
        cluster.adapt(minimum=1, maximum=2, target_duration="1h")
        futures = long_tasks(client, 2, tmp_path / "stop")
        with mk.watch() as stuck:
            (finding,) = wait_until(lambda: stuck.findings, step=0.5)
        assert finding.code == "not-scaling"
        exec(finding.fix, {})
        with mk.watch() as cured:
            client.wait_for_workers(2)
            (tmp_path / "stop").touch()
            client.gather(futures)
    assert codes(cured) == []


def test_a_kill_for_memory_and_its_fix():
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        with start_local(memory="400MiB") as client, pytest.raises(KilledWorker), mk.watch() as recording:
            client.submit(hog(500)).result()
        cause, finding = recording.findings
        assert (cause.code, finding.code, "`greedy`" in finding.summary) == (
            "hungry-task",
            "worker-killed",
            True,
        )
        assert finding.evidence["last_size"] > 380 * MiB
        with start_local(**setting(finding)) as client, mk.watch() as cured:
            client.submit(hog(500)).result()
    assert codes(cured) == []


def test_a_crash_is_lost_and_planned_ends_are_nothing():
    with start_local(workers=2) as client:
        with mk.watch() as crashed:
            os.kill(next(iter(client.run(os.getpid).values())), 9)
            wait_until(lambda: "worker-restarted" in kinds(crashed))
        with mk.watch() as planned:
            client.restart()
            client.cluster.scale(1)
            wait_until(lambda: kinds(planned).count("worker-left") == 3)
            client.cluster.close()
    assert (codes(crashed), codes(planned)) == (["worker-lost"], [])


def test_dry_run_status_and_close(own_kernel):
    dry = own_kernel.run("%memcluster pbs --memory 4GiB --queue regular --adapt 0..8 --dry-run").text
    assert all(text in dry for text in ("#PBS -q regular", "PBSCluster(", "adapt(minimum=0, maximum=8)"))
    assert "No cluster" in own_kernel.run("%memcluster status").stdout
    own_kernel.run("%memcluster local --workers 1 --as small")
    assert "Read back from 1 worker" in own_kernel.run("%memcheck small").text
    assert "Read back from 1 worker" in own_kernel.run("%memcluster status").text
    own_kernel.run("%memcluster close")
    assert own_kernel.value("small_cluster.status.name") == "closed"
