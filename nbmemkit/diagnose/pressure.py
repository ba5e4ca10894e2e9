"""Processes that come close to their limits."""

from collections.abc import Iterator

from ..model.findings import Finding
from ..model.timeline import Timeline
from ..model.units import format_size
from .fixes import more_memory

NEAR = {"worker": 0.8, "main": 0.9}  # Dask pauses a worker at 80% of its limit


def near_limit(timeline: Timeline) -> Iterator[Finding]:
    for role, share in NEAR.items():
        close = [
            (source, series)
            for source, series in timeline.sizes(role)
            if source.limit and series.peak >= share * source.limit
        ]
        if not close:
            continue
        source, series = max(close, key=lambda pair: pair[1].peak)
        assert source.limit
        reached = f"{source.name} reached {format_size(series.peak)}, {series.peak / source.limit:.0%} of its"
        if role == "worker":
            consequence = "Dask pauses a worker at 80% and kills it at 95%."
            fix = more_memory(source, 1.5 * series.peak)
        else:
            consequence = "At the limit the system kills it without a word."
            fix = "ds = mk.open_dataset(paths)  # work in chunks, and compute only the small result"
        yield Finding(
            "near-limit",
            "warning",
            f"{reached[0].upper()}{reached[1:]} {format_size(source.limit)} limit. {consequence}",
            {"peak": series.peak, "limit": source.limit},
            fix,
            series.reached_peak(),
        )
