"""Against a real dask-gateway-server."""

import os

import pytest
from support import MiB, codes, wait_until
from support.clusters import hog, long_tasks

import nbmemkit as mk

pytestmark = [pytest.mark.live, pytest.mark.gateway]
dask_gateway = pytest.importorskip("dask_gateway")


def start(address, user, **request):
    return mk.start_cluster("gateway", address=address, auth=dask_gateway.BasicAuth(user), **request)


def clusters(address, user):
    return dask_gateway.Gateway(address, auth=dask_gateway.BasicAuth(user)).list_clusters()


@pytest.mark.parametrize("user", ["with-options", "bare"])
def test_settings_are_in_force_with_or_without_options(gateway, user):
    threads = 1 if user == "bare" else 2
    with start(gateway, user, memory="500MiB", threads=threads, env={"MALLOC_TOP_PAD_": 4096}) as client:
        report = mk.check(client)
        assert report.findings == []
        assert f"{threads} thread{'s' * (threads - 1)} and 500 MiB, where" in repr(report)
        assert any(line.split() == ["MALLOC_TOP_PAD_", "4096", "✓"] for line in repr(report).splitlines())
        assert client.submit(lambda: os.environ.get("FROM_SITE")).result() == (
            None if user == "bare" else "yes"
        )
    wait_until(lambda: not clusters(gateway, user))


def test_the_smallest_size_on_the_menu_that_will_do(gateway):
    with start(gateway, "menu", memory="1GiB") as client:
        assert "has 2 threads and 1 GiB, where" in repr(mk.check(client))


def test_never_more_threads_than_cores(gateway):
    with (
        pytest.warns(mk.NbmemkitWarning, match="4 threads were asked for"),
        start(gateway, "bare", threads=4) as client,
    ):
        assert list(client.nthreads().values()) == [1]


def test_a_closed_cluster_goes_without_a_word(gateway, own_kernel):
    own_kernel.run(f"mk.start_cluster('gateway', adapt=(0, 1), address={gateway!r}).close()")
    assert own_kernel.run("import gc; gc.collect();").stderr == ""


def test_memwatch_sees_a_worker_run_out_of_memory(gateway, own_kernel):
    own_kernel.run(f"%memcluster gateway --memory 400MiB --address {gateway}")
    own_kernel.run(
        "client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, 'allowed_failures', 0));"
    )
    own_kernel.run("def greedy():\n    held = [(b'1' * 2**24, time.sleep(0.02)) for _ in range(60)]")
    cell = own_kernel.attempt("%%memwatch --as rec\nclient.submit(greedy).result()")
    assert (cell.error, bool(cell.pictures)) == ("KilledWorker", True)
    assert "1. error [hungry-task] One call of `greedy`" in cell.text
    assert "Line 2 (in `greedy`), `held = [(b'1'" in cell.text
    assert own_kernel.value("rec.peak('scheduler')") > 30 * MiB
    assert "closed" in own_kernel.run("%memcluster close").stdout


def test_adapting(gateway, tmp_path):
    with start(gateway, "with-options", adapt=(0, 4), memory="400MiB") as client, mk.watch() as recording:
        futures = long_tasks(client, 4, tmp_path / "stop")
        wait_until(lambda: recording.to_dataframe().query("metric == 'requested'").value.max() == 4, step=0.3)
        (tmp_path / "stop").touch()
        client.gather([*futures, client.submit(hog(20))])
    assert codes(recording) == []


def test_refusals(gateway):
    with pytest.raises(mk.NbmemkitError, match=r"refused: worker_memory must be <= 2\.0"):
        start(gateway, "refused", memory="8GiB")
    with pytest.raises(mk.NbmemkitError, match="did you mean 'worker_cores'"):
        start(gateway, "refused", worker_core=1)
    with pytest.raises(mk.NbmemkitError, match=r"has 8 cores\. .* offers '1CPU, 0.7Gi', '2CPU"):
        start(gateway, "menu", threads=8)
    with pytest.raises(mk.NbmemkitError, match="Choose one of 'Small', 'Medium', 'Large'"):
        start(gateway, "named-sizes", memory="1GiB")
    assert not clusters(gateway, "refused")
