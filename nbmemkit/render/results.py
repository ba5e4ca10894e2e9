"""A finished recording as blocks, as a figure, and as the output that stays under the cell."""

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..model.findings import Finding
from ..model.timeline import Timeline
from . import svg
from .chart import Chart
from .compose import compose
from .document import Block, Findings, Line, Picture, to_bundle
from .summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def describe(timeline: Timeline, findings: Sequence[Finding]) -> list[Block]:
    remark = timeline.header.details.get("remark")
    return [*([Line(remark, strong=True)] if remark else []), Line(summary(timeline)), Findings(findings)]


def illustrate(chart: Chart, blocks: Sequence[Block]) -> list[Block]:
    return [Picture(svg.paint(chart), "Memory over time"), *blocks]


def live_html(timeline: Timeline, deaths: Sequence[Finding]) -> str:
    """Deaths are told at once, for the cell may wait for ever for a worker that is gone."""
    return svg.paint(compose(timeline, deaths, live=True), inline=True) + Findings(deaths).html()


def to_figure(timeline: Timeline, findings: Sequence[Finding]) -> "Figure":
    from . import figure

    return figure.paint(compose(timeline, findings))


def finished_output(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    return chart_output(compose(timeline, findings), describe(timeline, findings))


def chart_output(chart: Chart, blocks: Sequence[Block]) -> dict[str, Any]:
    """HTML, PNG and text, none of which needs a kernel, a script or the network."""
    from . import figure

    png = base64.b64encode(figure.to_bytes(figure.paint(chart), "png")).decode()
    return {**to_bundle(illustrate(chart, blocks)), "image/png": png}
