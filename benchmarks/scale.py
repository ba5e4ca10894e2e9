"""Many workers, real and simulated, and long recordings on a fake clock."""

import asyncio
import subprocess
import sys
import time

from common import LOOPBACK, MiB, cpu_seconds, row, separate_scheduler
import psutil
from support.workloads import spike

import nbmemkit as mk
from nbmemkit.clusters.remote.protocol import NAME
from nbmemkit.model.timeline import Header, Source, Timeline
from nbmemkit.probes.residence import own_rss
from nbmemkit.record import records
from nbmemkit.render.compose import compose

HOT_PEAK = 987_654_321


def real_workers():
    with (
        mk.start_cluster(workers=24, threads=1, memory="400MiB", **LOOPBACK) as client,
        mk.watch() as recording,
    ):
        client.cluster.scale(40)
        client.wait_for_workers(40)
        client.submit(spike, 200 * MiB, workers=[33]).result()
        client.cluster.scale(32)
        while len(client.nthreads()) > 32:
            time.sleep(0.2)
    events = [event.kind for event in recording.events]
    row(
        "real workers",
        "joined",
        events.count("worker-joined"),
        "left",
        events.count("worker-left"),
        *compose(recording._timeline).notes,
    )
    print(recording)


async def simulated_worker(address, number, connecting):
    """Registers as a worker does, and then speaks the agent's side of the protocol."""
    from distributed.comm import connect
    from distributed.versions import get_versions

    name = f"tcp://127.0.0.1:{20000 + number}"
    async with connecting:
        comm = await connect(address)
        fields = {
            "address": name,
            "status": "running",
            "nthreads": 1,
            "name": str(number),
            "now": time.time(),
        }
        metrics = {"managed_bytes": 0, "spilled_bytes": {"memory": 0, "disk": 0}, "memory": 0}
        metrics["bandwidth"] = {"total": 0, "workers": {}, "types": {}}
        await comm.write(
            {
                "op": "register-worker",
                "reply": False,
                "resources": {},
                "memory_limit": 2**30,
                "local_directory": "",
            }
            | {"services": {}, "nanny": None, "pid": number, "versions": get_versions(), "metrics": metrics}
            | {"extra": {}, "stimulus_id": "simulated", "server_id": name, **fields}
        )
        await comm.read()

    async def report(*found, **extra):
        message = {"worker": name, "now": time.monotonic(), "records": list(found), **extra}
        await comm.write([{"op": "log-event", "topic": NAME, "msg": message}])

    def samples(period):
        now, size = time.monotonic(), (200 + number % 100) * MiB + int(time.monotonic() * 7919 % 50) * MiB
        peak = HOT_PEAK if number == 7 and now > hot_at else size + 30 * MiB
        last = {"rss": size, "managed": size // 2, "unmanaged": size // 2, "spilled": 0}
        return records.sample(now - period / 2, name, {"rss": peak}), records.sample(now, name, last)

    async def keep_reporting():
        await asyncio.sleep(order["period"] * (number % 97) / 97)
        while True:
            if order["interval"]:
                await report(*samples(order["period"]))
            await asyncio.sleep(order["period"])

    order, hot_at, reporting = None, time.monotonic() + 5, None
    await report(
        sources=[records.source(name, "worker", f"worker {number}", host=f"n{number}", pid=1, limit=2**30)]
    )
    while True:
        for message in await comm.read():
            if message["op"] == NAME:
                order, reporting = message, reporting or asyncio.create_task(keep_reporting())
                if message["flush"] is not None and number != 3:  # one worker is slow
                    await report(*samples(0.01), flushed=message["flush"])


async def simulate(address, workers):
    connecting = asyncio.Semaphore(20)
    await asyncio.gather(*(simulated_worker(address, number, connecting) for number in range(workers)))


def simulated(workers):
    def reports(dask_scheduler):
        return dask_scheduler._broker._topics[NAME].count

    with separate_scheduler() as (client, scheduler):
        with mk.watch():
            pass  # installs the relay
        agents = subprocess.Popen(
            [sys.executable, __file__, client.scheduler.address, str(workers)], stderr=subprocess.DEVNULL
        )
        try:
            while len(client.nthreads()) < workers:
                time.sleep(1)
            with mk.watch() as recording:
                time.sleep(3)
                processes = psutil.Process(), scheduler
                before = client.run_on_scheduler(reports), *map(cpu_seconds, processes)
                started = time.monotonic()
                while time.monotonic() < started + 12:  # as the live view does
                    drawing = time.thread_time()
                    recording._frame()
                    time.sleep(min(max(0.25, (time.thread_time() - drawing) / 0.02), 2))
                after = client.run_on_scheduler(reports), *map(cpu_seconds, processes)
                ending = time.monotonic()
            messages, kernel, theirs = (
                (b - a) / (ending - started) for a, b in zip(before, after, strict=True)
            )
            source, series = recording._timeline.highest("worker")
            found = (source.name, series.peak) == ("worker 7", HOT_PEAK)
            row(
                workers,
                messages,
                100 * kernel,
                100 * theirs,
                time.monotonic() - ending,
                found,
                compose(recording._timeline).notes[-1],
            )
        finally:
            agents.kill()
            agents.wait()
    return recording


def long_recording():
    """Two metrics of 100 workers every 2 s, and after the first day every 30 s, to finish within a minute."""
    before, timeline, peaks = own_rss(), Timeline(Header()), {}
    for number in range(100):
        timeline.add_source(Source(str(number), "worker", f"worker {number}"))
    for start, end, step in ((0, 86400, 2), (86400, 864_000, 30)):
        most = 0
        for tick in range(start, end, step):
            for number in range(100):
                size = (tick * 7919 + number * 104_729) % 1_000_003 * 1024
                peaks[number] = max(peaks.get(number, 0), size)
                timeline.add_sample(float(tick), str(number), {"rss": size, "managed": size // 2})
            most = max(most, own_rss()) if tick % 600 == 0 else most
        exact = all(
            max(series.values) == peaks[int(source.id)] for source, series in timeline.sizes("worker")
        )
        row(f"{end // 86400} days of 100 workers", "most MiB", (most - before) / MiB, "peaks exact", exact)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        asyncio.run(simulate(sys.argv[1], int(sys.argv[2])))
    long_recording()
    row(
        "simulated workers",
        "messages/s",
        "kernel CPU, %",
        "scheduler CPU, %",
        "ending, s",
        "hot one found",
        "coverage",
    )
    for number in (10, 100, 1000):
        simulated(number).save(f"simulated-{number}.png")
    real_workers()
