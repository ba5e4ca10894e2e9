"""A finished recording as blocks, as a figure, and as the output that stays under the cell."""

import base64
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..diagnose.findings import diagnose, findings_so_far
from ..diagnose.outlook import outlook_so_far
from ..diagnose.requests import would_have_been_enough
from ..diagnose.trends import growing_programs, is_long, outlook, rate_text, trend_of, used_beyond
from ..model.evidence import Evidence
from ..model.findings import Finding
from ..model.timeline import Timeline
from ..model.units import format_size
from . import svg
from .chart import Chart
from .compose import compose
from .document import Block, Findings, Line, Picture, Table, to_bundle, to_text
from .summary import summary
from .tables import folded_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def describe(timeline: Timeline, findings: Sequence[Finding]) -> list[Block]:
    remark = timeline.header.details.get("remark")
    return [
        *([Line(remark, strong=True)] if remark else []),
        Line(summary(timeline)),
        _story(findings),
        *([Line(enough, quiet=True)] if (enough := would_have_been_enough(timeline, findings)) else []),
        *_trends(timeline),
        *folded_tables(timeline),
    ]


def _story(findings: Sequence[Finding]) -> Findings:
    """Symptoms that share their cause's fix are folded under it."""
    return Findings(
        findings, 1 if len(findings) > 1 and any(one.fix == findings[0].fix for one in findings[1:]) else 3
    )


def _trends(timeline: Timeline) -> Iterator[Block]:
    """Of a long recording only."""
    if not is_long(timeline) or not (highest := timeline.highest("main") or timeline.highest("node")):
        return
    source, series = highest
    found = trend_of(timeline, series)
    title = "Trend" if source.role == "main" else "Trend, without page cache"
    yield Line(f"{title}: {rate_text(found)}.{outlook(timeline, source, series, found)}")
    rows = [
        ("processes", trend_of(timeline, timeline.metric(source, "anon"))),
        *((f"of them `{name}`", growth) for name, growth in growing_programs(timeline, source)[:3]),
        ("shared memory", trend_of(timeline, timeline.metric(source, "shmem"))),
        ("unreclaimable slab", trend_of(timeline, timeline.metric(source, "unreclaimable"))),
        (
            "nothing accounted for",
            trend_of(timeline, used_beyond(timeline, source, ("anon", "shmem", "unreclaimable"))),
        ),
    ]
    if known := [(where, rate_text(growth)) for where, growth in rows if growth]:
        yield Table(("where it went", "rate (95% interval)"), known)


def illustrate(chart: Chart, blocks: Sequence[Block]) -> list[Block]:
    return [Picture(svg.paint(chart), "Memory over time"), *blocks]


def surroundings(timeline: Timeline) -> Table:
    """What a bug report needs. The only environment values in a recording are the memory settings."""
    header = timeline.header
    limits = {
        (source.role, source.details.get("limit_origin"), source.limit)
        for source in timeline.sources.values()
    }
    rows = [
        (
            "Recorded",
            f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(header.started))} {header.host and f'on {header.host}'}",
        ),
        (
            "Limits",
            ", ".join(
                sorted(
                    f"{role} {format_size(size)}{f' ({why})' if why else ''}"
                    for role, why, size in limits
                    if size
                )
            ),
        ),
        (
            "Versions",
            ", ".join(f"{name} {version}" for name, version in header.details.get("versions", {}).items()),
        ),
        (
            "Settings",
            ", ".join(f"{name}={value}" for name, value in header.details.get("settings", {}).items()),
        ),
    ]
    return Table((), [row for row in rows if row[1]])


def live_html(timeline: Timeline) -> str:
    deaths = findings_so_far(timeline)
    warning = "" if deaths else outlook_so_far(timeline)
    below = Line(warning, strong=True) if warning else _story(deaths)
    return svg.paint(compose(timeline, deaths, live=True), inline=True) + below.html()


def to_figure(timeline: Timeline, findings: Sequence[Finding]) -> "Figure":
    from . import figure

    return figure.paint(compose(timeline, findings))


def recording_text(timeline: Timeline) -> str:
    return to_text(describe(timeline, diagnose(Evidence(timeline))))


def recording_output(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    return chart_output(compose(timeline, findings), describe(timeline, findings))


def chart_output(chart: Chart, blocks: Sequence[Block]) -> dict[str, Any]:
    """HTML, PNG and text, none of which needs a kernel, a script or the network."""
    from . import figure

    png = base64.b64encode(figure.to_bytes(figure.paint(chart), "png")).decode()
    return {**to_bundle(illustrate(chart, blocks)), "image/png": png}
