"""Long recordings: how fast memory goes, when it will be gone, and where it went."""

from collections.abc import Sequence

from ..model.series import Series
from ..model.timeline import Source, Timeline
from ..model.units import format_seconds, format_size
from ..render.document import Block, Line, Table
from .trend import Trend, trend

LONG = 600.0


def is_long(timeline: Timeline) -> bool:
    return timeline.duration >= LONG or timeline.header.details.get("kind") == "record"


def trend_of(timeline: Timeline, series: Series | None) -> Trend | None:
    breaks = [
        event.time - event.details["since"] / 2 for event in timeline.events("gap") if event.source is None
    ]
    return trend(series, breaks) if series else None


def rate_text(found: Trend | None) -> str:
    if found is None:
        return "too short to tell"
    if not any(found):
        return "none"
    rate, low, high = (format_size(size, signed=True) for size in found)
    return f"{rate} an hour ({low} to {high})"


def used_beyond(timeline: Timeline, node: Source, names: Sequence[str]) -> Series | None:
    """What the node uses beyond these metrics. Page cache was never in it."""
    used, *parts = (timeline.metric(node, name) for name in ("used", *names))
    known = [part for part in parts if part]
    if not used or len(known) < len(parts):
        return None
    rest = Series()
    for index in range(0, len(used), len(used) // 20_000 + 1):
        time = used.times[index]
        rest.add(time, used.values[index] - sum(part.at(time) for part in known))
    return rest


def outlook(timeline: Timeline, source: Source, series: Series, found: Trend | None) -> str:
    if not (found and found.rises and source.limit):
        return ""
    left = max(source.limit - series.last, 0) / found.rate * 3600
    return f" At that rate {format_size(source.limit)} is used up in {format_seconds(left)}."


def growing_programs(timeline: Timeline, node: Source) -> list[tuple[str, Trend]]:
    """Those that grow, the fastest first."""
    metrics = timeline.series.get(node.id, {})
    trends = (
        (name[5:], trend_of(timeline, series)) for name, series in metrics.items() if name.startswith("anon:")
    )
    return sorted(
        ((name, found) for name, found in trends if found and found.rises), key=lambda pair: -pair[1].rate
    )


def describe(timeline: Timeline) -> list[Block]:
    """The trends of a long recording; nothing for a short one."""
    if not is_long(timeline):
        return []
    for main, series in timeline.sizes("main"):
        found = trend_of(timeline, series)
        return [Line(f"Trend: {rate_text(found)}.{outlook(timeline, main, series, found)}")]
    blocks: list[Block] = []
    for node, used in timeline.sizes("node"):
        found = trend_of(timeline, used)
        rows = [
            ("processes", trend_of(timeline, timeline.metric(node, "anon"))),
            *((f"of them `{name}`", growth) for name, growth in growing_programs(timeline, node)[:3]),
            ("shared memory", trend_of(timeline, timeline.metric(node, "shmem"))),
            ("unreclaimable slab", trend_of(timeline, timeline.metric(node, "unreclaimable"))),
            (
                "nothing accounted for",
                trend_of(timeline, used_beyond(timeline, node, ("anon", "shmem", "unreclaimable"))),
            ),
        ]
        blocks.append(
            Line(f"Trend, without page cache: {rate_text(found)}.{outlook(timeline, node, used, found)}")
        )
        if known := [(where, rate_text(growth)) for where, growth in rows if growth]:
            blocks.append(Table(("where it went", "rate (95% interval)"), known))
    return blocks
