"""Everything around the plot area as plain shapes in pixels, so that both painters draw it alike."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .chart import LEFT, LEGEND_LEFT, ORANGE, PLOT_WIDTH, RED, ROW, WIDTH, Chart, Curve, Stroke, Symbol, fit

Pixel = tuple[float, float]

_LABEL_X, _LAST_X, _PEAK_X = LEGEND_LEFT + 23, WIDTH - 62, WIDTH - 2
SYMBOLS: dict[Symbol, Sequence[Pixel]] = {
    "up": ((-4.5, 3.5), (0, -4.5), (4.5, 3.5)),
    "down": ((-4.5, -3.5), (0, 4.5), (4.5, -3.5)),
    "square": ((-3.5, -3.5), (3.5, -3.5), (3.5, 3.5), (-3.5, 3.5)),
    "diamond": ((-4.5, 0), (0, -4.5), (4.5, 0), (0, 4.5)),
    "cross": ((-4, -4), (4, 4), (0, 0), (4, -4), (-4, 4), (0, 0)),  # closed, it encloses nothing
}


class Text(NamedTuple):
    """A colour of None is the theme's ink."""

    x: float
    y: float
    words: str
    anchor: Literal["start", "middle", "end"] = "start"
    colour: str | None = None
    bold: bool = False


class Path(NamedTuple):
    """Filled if `width` is 0, otherwise a line."""

    points: Sequence[Pixel]
    colour: str | None = None
    width: float = 0
    opacity: float = 1
    stroke: Stroke = "solid"


Shape = Text | Path


def decorations(chart: Chart) -> Iterator[Shape]:
    if chart.title:
        yield Text(LEFT, 14, fit(chart.title, PLOT_WIDTH), bold=True)
    yield from _spans(chart)
    yield from _limit_labels(chart)
    for marker in chart.markers:
        for time, value in marker.points:
            yield _symbol(marker.symbol, marker.colour, chart.across(time), chart.down(value))
    yield from _flags(chart)
    yield from _legend(chart)
    yield from _counts(chart)


def _box(left: float, top: float, right: float, bottom: float) -> list[Pixel]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _symbol(symbol: Symbol, colour: str, x: float, y: float) -> Path:
    return Path([(x + dx, y + dy) for dx, dy in SYMBOLS[symbol]], colour, 2.2 if symbol == "cross" else 0)


def _spans(chart: Chart) -> Iterator[Shape]:
    for span in chart.spans:
        left, right = chart.across(span.start), chart.across(span.end)
        base = chart.top - 3 - ROW * span.lane
        if span.bracket:
            yield Path([(left, base), (left, base - 14), (right, base - 14), (right, base)], None, 1, 0.7)
        else:
            yield Path(_box(left, base - 14, max(right - 1, left + 1), base), opacity=0.12)
        yield Path([(left, chart.top), (left, chart.bottom)], None, 1, 0.14)
        inside = fit(span.label, right - left - 6) or fit(span.short, right - left - 6)
        if span.bracket and inside != span.label:  # a short mark's label may have room after it
            later = [
                other.start for other in chart.spans if other.lane == span.lane and other.start > span.start
            ]
            if len(
                after := fit(span.label, chart.across(min(later, default=chart.x.high)) - right - 6)
            ) > len(inside):
                left, inside = right, after
        if inside:
            yield Text(left + 4, base - 3, inside)


def _limit_labels(chart: Chart) -> Iterator[Shape]:
    left, previous = LEFT + 6.0, float("inf")
    for limit in sorted(chart.limits, key=lambda limit: limit.value):
        is_far = limit.value > chart.y.high
        y = chart.top + 13 if is_far else chart.down(limit.value)
        left = left + 200 if previous - y < 13 else LEFT + 6
        previous = y
        yield Text(left, y - 4, f"↑ {limit.label}, far above" if is_far else limit.label, colour=RED)


def _flags(chart: Chart) -> Iterator[Shape]:
    previous = float("-inf")
    for time, number in sorted(chart.flags):
        x = chart.across(time)
        centre = previous = max(min(x, LEFT + PLOT_WIDTH - 7), previous + 16)
        yield Path([(x, chart.top), (x, chart.bottom)], RED, 1, 0.6, "dotted")
        yield Path(_box(centre - 7, chart.bottom - 17, centre + 7, chart.bottom - 3), RED)
        yield Text(centre, chart.bottom - 6, str(number), "middle", "#ffffff", bold=True)


def _legend(chart: Chart) -> Iterator[Shape]:
    rows = iter(range(chart.top + 9, chart.height + ROW, ROW))
    y = next(rows)
    yield Text(_LAST_X, y, "now" if chart.live else "end", "end", bold=True)
    yield Text(_PEAK_X, y, "peak", "end", bold=True)
    for curve, y in zip(chart.curves, rows, strict=False):
        yield from _legend_row(curve, y)
    if chart.band:
        y = next(rows)
        yield Path(_box(LEGEND_LEFT, y - 9, LEGEND_LEFT + 18, y + 1), ORANGE, opacity=0.25)
        yield Text(_LABEL_X, y, chart.band.label)
        yield Text(_PEAK_X, y, chart.band.peak, "end")
    for marker, y in zip(chart.markers, rows, strict=False):
        yield _symbol(marker.symbol, marker.colour, LEGEND_LEFT + 9, y - 4)
        yield Text(_LABEL_X, y, marker.label)
    for note, y in zip(chart.notes, rows, strict=False):
        yield Text(LEGEND_LEFT, y, note)


def _counts(chart: Chart) -> Iterator[Shape]:
    if not chart.counts:
        return
    base, most = chart.height - 6, max(1, *(value for curve in chart.counts for _, value in curve.pieces[0]))
    yield Path([(LEFT, base), (LEFT + PLOT_WIDTH, base)], None, 1, 0.3)
    yield Text(LEFT - 6, base + 3, "0", "end")
    yield Text(LEFT - 6, base - 29, f"{most:,}", "end")
    for curve, y in zip(chart.counts, (base - 3, base - 3 - ROW), strict=True):
        points = [(chart.across(time), base - 33 * value / most) for time, value in curve.pieces[0]]
        yield Path(points, curve.colour, 1.8, 1, curve.stroke)
        yield from _legend_row(curve, y, room=20)


def _legend_row(curve: Curve, y: float, room: int = 16) -> Iterator[Shape]:
    yield Path([(LEGEND_LEFT, y - 4), (LEGEND_LEFT + 18, y - 4)], curve.colour, 2.5, 1, curve.stroke)
    yield Text(_LABEL_X, y, _keep_end(curve.label, room))
    yield Text(_LAST_X, y, curve.last, "end")
    yield Text(_PEAK_X, y, curve.peak, "end")


def _keep_end(label: str, room: int) -> str:
    """Workers' names differ at the end."""
    return label if len(label) <= room else f"{label[:7]}…{label[8 - room :]}"
