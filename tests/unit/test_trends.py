"""Days cannot be waited for, so these traces are generated."""

import numpy as np
import pytest
from support import MiB, codes
from support.traces import Trace, node_for_days

import nbmemkit as mk


def test_the_true_rate_is_inside_the_interval():
    rates = np.geomspace(2e6, 7e9, 60)
    recordings = [
        node_for_days(seed, rate, idle=seed % 2, reboots=seed % 3) for seed, rate in enumerate(rates)
    ]
    table = mk.compare(*recordings).to_dataframe()
    assert ((table.rate_low <= rates) & (rates <= table.rate_high)).mean() >= 0.9
    assert np.median((table.rate_high - table.rate_low) / rates) < 1
    assert np.mean([codes(recording) == ["node-leak"] for recording in recordings]) >= 0.9


def test_flat_nodes_raise_no_alarm():
    assert [seed for seed in range(40) if node_for_days(seed, 0, reboots=seed % 3).findings] == []


@pytest.mark.parametrize(
    ("where", "found", "words"),
    [
        ("unreclaimable", ["node-leak"], "(the unreclaimable slab)."),
        ("unaccounted", ["node-leak"], "Linux keeps no account of"),
        ("anon", ["steady-growth"], "The processes on node n1 grew"),
        ("shmem", ["tmpfs"], "shared memory"),
    ],
)
def test_where_it_went_and_when_it_runs_out(where, found, words):
    recording = node_for_days(1, 4e9, where, idle=False)
    assert codes(recording) == found
    assert words in recording.findings[0].summary
    assert "1 TiB that it has is used up in 8." in repr(recording)


def test_page_cache_is_not_loss():
    trace = Trace(interval=600, kind="record").source(
        "node", "node", 10**5, used=[900] * 400, anon=[500] * 400, shmem=[0] * 400
    )
    assert trace.source("job", "job", usage=range(400), cache=range(400)).recording().findings == []


def test_comparing(tmp_path):
    before = (
        Trace("before")
        .source("kernel", "main", rss=[100, 100])
        .source("worker 0", "worker", 1000, rss=[100, 900, 300])
    )
    after = (
        Trace()
        .source("kernel", "main", rss=[100, 100])
        .source("worker 0", "worker", 1000, rss=[100, 200, 100])
    )
    after.recording().save(tmp_path / "after.memrec")
    comparison = mk.compare(before.recording(), tmp_path / "after.memrec", before.recording())
    table = comparison.to_dataframe()
    assert list(table.label) == ["before", "after", "before (3)"]
    assert (list(table.peak / MiB), list(table.growth / MiB)) == ([900, 200, 900], [200, 0, 200])
    assert len(comparison.plot().axes[0].lines) == 4
    assert set(comparison._repr_mimebundle_()) == {"text/plain", "text/html", "image/png"}
    assert list(mk.compare(before.recording(), role="main").to_dataframe().peak) == [100 * MiB]
    with pytest.raises(mk.NbmemkitError, match="each as an argument"):
        mk.compare([before.recording()])
