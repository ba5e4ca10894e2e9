"""A finished recording as blocks, as a figure, and as the output that stays under the cell."""

import base64
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..model.findings import Finding
from ..model.timeline import Timeline
from ..model.units import format_size
from . import svg
from .chart import Chart
from .compose import compose
from .document import Block, Findings, Line, Picture, Table, to_bundle
from .summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def describe(timeline: Timeline, findings: Sequence[Finding]) -> list[Block]:
    remark = timeline.header.details.get("remark")
    return [*([Line(remark, strong=True)] if remark else []), Line(summary(timeline)), Findings(findings)]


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


def live_html(timeline: Timeline, deaths: Sequence[Finding]) -> str:
    """Deaths are told at once, for the cell may wait for ever for a worker that is gone."""
    return svg.paint(compose(timeline, deaths, live=True), inline=True) + Findings(deaths).html()


def to_figure(timeline: Timeline, findings: Sequence[Finding]) -> "Figure":
    from . import figure

    return figure.paint(compose(timeline, findings))


def chart_output(chart: Chart, blocks: Sequence[Block]) -> dict[str, Any]:
    """HTML, PNG and text, none of which needs a kernel, a script or the network."""
    from . import figure

    png = base64.b64encode(figure.to_bytes(figure.paint(chart), "png")).decode()
    return {**to_bundle(illustrate(chart, blocks)), "image/png": png}
