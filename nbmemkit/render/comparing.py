"""Series of several recordings on one chart."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..diagnose.process.trends import is_long, rate_text, trend_of
from ..model.series import Series, thin
from ..model.timeline import Source, Timeline
from ..model.units import format_seconds, format_size
from .axes import size_axis, time_axis
from .chart import BLUE, REACH, Chart, Curve, LimitLine, Stroke
from .compose import STYLES, draw_series
from .document import Table


class Entry(NamedTuple):
    label: str
    timeline: Timeline
    source: Source
    series: Series


def compose_entries(entries: Sequence[Entry], window: tuple[float, float] | None = None) -> Chart:
    """`window` zooms in on a stretch of time."""
    first: tuple[str, Stroke] = BLUE, "solid"
    stretches = max(min(256, 768 // max(len(entries), 1)), 16)
    curves = []
    for entry, (colour, stroke) in zip(entries, itertools.cycle([first, *STYLES])):
        if window:
            inside = [(time - window[0], value) for time, value in entry.series.between(*window)]
            pieces = [
                [(time + window[0], value) for time, value in thin(inside, stretches, window[1] - window[0])]
            ]
        else:
            pieces = draw_series(entry.timeline, entry.source, entry.series, stretches)
        if values := [value for piece in pieces for _, value in piece]:
            curves.append(
                Curve(entry.label, colour, pieces, format_size(values[-1]), format_size(max(values)), stroke)
            )
    highest = max((value for curve in curves for piece in curve.pieces for _, value in piece), default=0)
    limits = sorted(
        {e.source.limit for e in entries if e.source.limit and e.source.limit <= REACH * highest}
    )[:3]
    return Chart(
        time_axis(*(window or (0, max((entry.timeline.duration for entry in entries), default=1)))),
        size_axis(max([highest, *limits])),
        curves,
        limits=[LimitLine(f"limit {format_size(limit)}", limit) for limit in limits],
    )


def entries_rows(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    rows = []
    for label, timeline, source, series in entries:
        rate, low, high = trend_of(timeline, series) or (None, None, None)
        sizes = {
            "peak": series.peak,
            "growth": series.growth,
            "rate": rate,
            "rate_low": low,
            "rate_high": high,
        }
        rows.append({"label": label, "source": source.name, **sizes, "time": timeline.duration})
    return rows


def entries_table(entries: Sequence[Entry]) -> Table:
    has_rates = any(is_long(timeline) for _, timeline, _, _ in entries)
    rows = [
        (
            label,
            source.name,
            format_size(series.peak),
            format_size(series.growth, signed=True),
            *[rate_text(trend_of(timeline, series)) if is_long(timeline) else "–"] * has_rates,
            format_seconds(timeline.duration),
        )
        for label, timeline, source, series in entries
    ]
    return Table(("recording", "source", "peak", "growth", *["rate"] * has_rates, "time"), rows)
