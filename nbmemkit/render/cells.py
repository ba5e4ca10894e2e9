"""The table of a notebook's cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.cells import Cell, cells_in
from ..model.events import Found, Raised
from ..model.findings import Finding
from ..model.timeline import PROCESS_ROLES, Source, Timeline
from ..model.units import MiB, count, format_seconds, format_size
from .document import Block, Sentence, Table

_MOST_ROWS = 30
_LONGEST_TEXT = 48


class CellRow(NamedTuple):
    cell: int
    text: str
    peak: int
    growth: int
    duration: float


class _Measured(NamedTuple):
    """`highest` is the process with the peak, and `rise` the most that any process added."""

    row: CellRow
    highest: Source | None
    rise: int


def cell_rows(timeline: Timeline) -> list[CellRow]:
    return [_measure(timeline, cell).row for cell in cells_in(timeline)]


def _measure(timeline: Timeline, cell: Cell) -> _Measured:
    peak = rise = growth = 0
    highest = None
    for source, series in timeline.sizes(*PROCESS_ROLES):
        if series.times[0] > cell.end or (series.times[-1] < cell.start and source.role != "main"):
            continue
        first = series.at(cell.start)
        most = max([first, *(value for _, value in series.between(cell.start, cell.end))])
        rise = max(rise, most - first)
        if most > peak:
            peak, highest = most, source
        if source.role == "main":
            growth = series.at(cell.end) - first
    return _Measured(CellRow(cell.number, cell.text, peak, growth, cell.end - cell.start), highest, rise)


def cells_table(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[Block]:
    """Of many cells, those with a finding, the last, and those in which memory rose most."""
    cells = cells_in(timeline)
    measured = [_measure(timeline, cell) for cell in cells]
    # What was shown under a cell goes before what the whole recording gives, which is all that a death leaves.
    told = [(event.time, event.code) for event in timeline.events(Found)]
    told += [(finding.time, finding.code) for finding in findings if finding.time is not None]
    told += [(one.time, "over the budget") for one in timeline.events(Raised) if one.type == "BudgetExceeded"]
    ends = [*(cell.start for cell in cells[1:]), float("inf")]
    codes = [
        next((code for time, code in told if cell.start <= time < end), "")
        for cell, end in zip(cells, ends, strict=True)
    ]
    places = range(len(cells))
    chosen = sorted(places, key=lambda n: (n == places[-1], bool(codes[n]), measured[n].rise))[-_MOST_ROWS:]
    yield Table(
        ("cell", "first line", "peak", "growth", "time", "finding"),
        [(*_words(measured[n]), codes[n]) for n in sorted(chosen)],
    )
    if rest := len(cells) - len(chosen):
        yield Sentence(
            f'This leaves out {count(rest, "cell")} in which memory rose less. `to_dataframe(by="cell")` has all.',
            quiet=True,
        )


def _words(measured: _Measured) -> tuple[str, ...]:
    row, highest, _ = measured
    text = row.text.replace("`", "'")
    return (
        f"[{row.cell}]",
        f"`{text[:_LONGEST_TEXT]}{'…' if text[_LONGEST_TEXT:] else ''}`" if text else "",
        format_size(row.peak) + (f" ({highest.name})" if highest and highest.role != "main" else ""),
        format_size(row.growth, signed=True) if abs(row.growth) >= MiB else "0",
        format_seconds(row.duration),
    )
