"""`find_leak`."""

import linecache
import os
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..clusters import inventory
from ..clusters.clients import current_client
from ..diagnose import leaks
from ..diagnose.holdings import rules
from ..diagnose.holdings.account import Objects
from ..diagnose.leaks import Growth, Verdict
from ..model.errors import InputError
from ..model.findings import Finding
from ..model.units import KiB, MiB, count, format_size, parse_count
from ..probes import residence
from ..render.document import Block, Line, Table
from . import frontend
from .accounting import kept_objects
from .report import Report
from .watching import mark, watch

_COUNTS = ("open files", "threads", "clients", "clusters", "futures")
_MADE = "clusters made"
_OURS = os.path.dirname(os.path.dirname(__file__))

Readings = Sequence[Mapping[str, int]]


class LeakReport(Report):
    """`verdict` is "leak", "no leak" or "too noisy to tell"."""

    def __init__(self, body: Sequence[Block], findings: Sequence[Finding], verdict: Verdict) -> None:
        super().__init__(body, findings)
        self.verdict = verdict


def find_leak(fn: Callable[[], object], *, repeat: int = 8) -> LeakReport:
    """Call `fn` `repeat` times, and say whether each call leaves memory behind, and what.

    The first quarter of the calls warm up. If the rest show a leak, the last runs under tracemalloc.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise InputError(
            f"find_leak takes a function to call, not a {type(fn).__name__}: find_leak(lambda: ...)."
        )
    return repeat_and_judge(fn, parse_count(repeat, "repeat", least=5), _names_of(fn))


def _names_of(function: Callable[[], object]) -> dict[str, Any]:
    names = dict(getattr(function, "__globals__", {}))
    cells = getattr(function, "__closure__", None) or ()
    for name, cell in zip(function.__code__.co_freevars if cells else (), cells, strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    return names


def repeat_and_judge(action: Callable[[], object], repeat: int, names: dict[str, Any]) -> LeakReport:
    __tracebackhide__ = True
    readings: list[dict[str, int]] = []
    warm_up, line = repeat // 4, None
    with watch() as recording:
        for number in range(1, repeat + 1):
            with mark("warm-up" if number <= warm_up else str(number)):
                if number == repeat and _verdict(readings) == "leak":
                    line = _traced(action)
                    break
                action()
            if number == warm_up:
                before = kept_objects(names, current_client())
            if number >= warm_up:
                readings.append(_reading() | {_MADE: len(recording._refresh().with_role("scheduler"))})
    after = kept_objects(names, current_client())
    verdict = _verdict(readings)
    findings = list(_explain(readings, before, after, repeat - warm_up, line)) if verdict == "leak" else []
    return LeakReport(_describe(readings, verdict, warm_up), findings, verdict)


def _reading() -> dict[str, int]:
    client, clients = current_client(), inventory.open_clients()
    own = residence.take_stock()
    reading = {frontend.current.process_name: own["after"]}
    if scheduler := inventory.on_scheduler(client):
        reading["scheduler"] = scheduler["after"]
    if workers := inventory.on_workers(client, "take_stock"):
        reading["workers"] = sum(worker["after"] for worker in workers)
    counts = (
        own["files"],
        own["threads"],
        len(clients),
        len(inventory.open_clusters()),
        sum(len(c.futures) for c in clients),
    )
    return reading | dict(zip(_COUNTS, counts, strict=True))


def _growths(readings: Readings) -> dict[str, tuple[Growth, Verdict]]:
    noise = MiB if readings[-1][_MADE] else 128 * KiB  # Dask keeps logs, even of a closed cluster
    places = [
        place
        for place in readings[0]
        if place not in (*_COUNTS, _MADE) and all(place in row for row in readings)
    ]
    growths = {place: Growth.of([row[place] for row in readings]) for place in places}
    return {place: (growth, growth.verdict(noise)) for place, growth in growths.items()}


def _rising(readings: Readings) -> list[str]:
    """Dask leaves one file descriptor behind for each cluster, however well it is closed."""
    return [
        name
        for name in _COUNTS
        if leaks.keeps_rising([row[name] - row[_MADE] * (name == "open files") for row in readings])
    ]


def _verdict(readings: Readings) -> Verdict:
    return (
        "leak" if _rising(readings) else leaks.overall(verdict for _, verdict in _growths(readings).values())
    )


def _traced(action: Callable[[], object]) -> str | None:
    """The user's line that allocated most of what one more repetition leaves behind."""
    __tracebackhide__ = True
    if tracemalloc.is_tracing():  # someone else's trace, which ours would end
        action()
        return None
    tracemalloc.start(12)
    try:
        action()
        residence.settle()
        traces = tracemalloc.take_snapshot().statistics("traceback")
    finally:
        tracemalloc.stop()
    sizes: dict[tuple[str, int], int] = {}
    for trace in traces:
        library = (_OURS, os.path.dirname(os.__file__), "<frozen")
        own = [
            f for f in trace.traceback if not f.filename.startswith(library) and "-packages" not in f.filename
        ]
        for frame in own[-1:]:
            sizes[frame.filename, frame.lineno] = sizes.get((frame.filename, frame.lineno), 0) + trace.size
    (file, number), size = max(sizes.items(), key=lambda pair: pair[1], default=(("", 0), 0))
    text = linecache.getline(file, number).strip()
    return f"{format_size(size)} of it comes from line {number}: `{text}`" if size >= 64 * KiB else None


def _explain(
    readings: Readings, before: Objects, after: Objects, rounds: int, line: str | None
) -> Iterator[Finding]:
    rising = _rising(readings)
    if "clusters" in rising:
        yield from rules.open_clusters(readings[-1]["clusters"] - readings[0]["clusters"])
    if "futures" in rising:
        yield from rules.held_futures(after, room=0)
    if after.open_figures >= before.open_figures + rounds:
        yield rules.figures_finding(after)

    gains = {
        name: (holding.size - (old.size if (old := before.variables.get(name)) else 0)) / rounds
        for name, holding in after.variables.items()
    }
    name = max(gains, key=lambda name: gains[name], default="")
    named = bool(name) and gains[name] >= 64 * KiB
    leaking = {
        place: growth.mean for place, (growth, verdict) in _growths(readings).items() if verdict == "leak"
    }
    left = [f"{format_size(size)} in the {place}" for place, size in leaking.items()] + [
        f"more {what}" for what in rising
    ]
    clues = [f"`{name}` grows by {format_size(gains[name])} each time"] if named else []
    summary = ". ".join([f"Each repetition leaves {', '.join(left)}", *clues, *filter(None, [line])]) + "."
    fix = (
        f"{name}.clear()  # or keep only what you need in it"
        if named
        else "%memwhy  # and close what the code opens"
    )
    yield Finding("leak", "warning", summary, {place: int(size) for place, size in leaking.items()}, fix)


def _describe(readings: Readings, verdict: Verdict, warm_up: int) -> list[Block]:
    def signed(size: float) -> str:
        return format_size(size, signed=True)

    growths = _growths(readings)
    rows: list[tuple[str, ...]] = [
        (place, signed(g.mean), f"{signed(g.low)} to {signed(g.high)}", its)
        for place, (g, its) in growths.items()
    ]
    if readings[-1]["clients"] and "scheduler" not in growths:
        rows.append(("scheduler", f"inside the {frontend.current.process_name}", "", ""))
    counts = ", ".join(f"{name} {readings[0][name]} → {readings[-1][name]}" for name in _COUNTS)
    advice = " More repetitions narrow the interval." if verdict == "too noisy to tell" else ""
    return [
        Line(f"Verdict: {verdict}", strong=True),
        Table(("", "per repetition", "95% interval", ""), rows),
        Line(
            f"{counts.capitalize()}. Measured after {count(warm_up, 'repetition')} of warm-up.{advice}",
            quiet=True,
        ),
    ]
