"""Spikes far shorter than the interval."""

import time

import pytest
from support import MiB, linux_only
from support.workloads import spike, spike_holding_the_gil, twenty_spikes

import nbmemkit as mk

pytestmark = linux_only


def rises(recording, role):
    """The height of each excursion above the resting size, for the source that had most."""
    found = []
    for _, rows in recording.to_dataframe().query("role == @role and metric == 'rss'").groupby("source"):
        heights, rest, top = [], rows.value.iloc[-1], 0
        for rise in rows.value - rest:
            if rise > 16 * MiB:
                top = max(top, rise)
            elif top:
                heights.append(top)
                top = 0
        found.append(heights)
    return max(found, key=len)


def separated(one):
    """A larger peak first, which a lifetime high-water mark would never get past."""

    def work():
        spike(400 * 2**20)
        time.sleep(0.3)
        twenty_spikes(one)

    return work


@pytest.mark.parametrize("one", [spike, spike_holding_the_gil])
def test_twenty_of_twenty_in_the_main_process(one):
    with mk.watch(interval=0.1) as recording:
        separated(one)()
    assert rises(recording, "main") == pytest.approx([400 * MiB] + [128 * MiB] * 20, rel=0.05)
    assert "sampled" not in repr(recording)


@pytest.mark.parametrize("one", [spike, spike_holding_the_gil])
def test_twenty_of_twenty_on_a_worker(client, one):
    client.run(spike, MiB)
    with mk.watch() as recording:
        client.submit(separated(one), pure=False).result()
    assert rises(recording, "worker") == pytest.approx([400 * MiB] + [128 * MiB] * 20, rel=0.05)
    assert "sampled" not in repr(recording)


def test_the_recording_is_complete_when_the_block_ends(client):
    client.submit(spike, 500 * MiB).result()
    spike(500 * MiB)
    with mk.watch(interval=60) as recording:
        client.submit(spike, 200 * MiB).result()
        spike(100 * MiB)
    assert rises(recording, "worker") == pytest.approx([200 * MiB], rel=0.05)
    assert rises(recording, "main") == pytest.approx([100 * MiB], rel=0.05)


def test_nested_watches_each_have_their_own_peaks():
    with mk.watch(interval=60) as outer:
        spike(300 * MiB)
        with mk.watch(interval=60) as inner:
            spike(100 * MiB)
    assert rises(outer, "main") == pytest.approx([300 * MiB, 100 * MiB], rel=0.05)
    assert rises(inner, "main") == pytest.approx([100 * MiB], rel=0.05)


@pytest.mark.parametrize("mode", ["psutil", "sampled"])
def test_without_the_reset_peaks_are_sampled_and_said_to_be(client, monkeypatch, mode):
    monkeypatch.setenv("NBMEMKIT_PEAKS", mode)
    with mk.watch() as recording:
        client.submit(spike, 100 * MiB, hold=1, pure=False).result()
        spike(100 * MiB, hold=1)
    assert max(rises(recording, "main")) == pytest.approx(100 * MiB, rel=0.05)
    assert max(rises(recording, "worker")) == pytest.approx(100 * MiB, rel=0.05)
    assert "peaks are sampled" in repr(recording)
    assert recording.peak("node") > 0


def test_the_switch_leaves_the_high_water_mark_alone(monkeypatch):
    def mark():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    monkeypatch.setenv("NBMEMKIT_PEAKS", "sampled")
    spike(300 * MiB)
    before = mark()
    with mk.watch():
        pass
    assert mark() == before
