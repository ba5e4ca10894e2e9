"""`compare` and `Comparison`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model.errors import InputError, unknown
from ..model.timeline import ROLES, Timeline
from ..render import export, results
from ..render.comparing import Entry, compose_entries, entries_rows, entries_table
from ..render.document import to_text
from ..render.interactive import Plot
from . import frontend
from .recording import Recording, load

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


class Comparison:
    """Several recordings on one chart, with a table. It displays itself."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each recording: label, source, peak, growth, rate (bytes an hour) with its bounds, and time."""
        import pandas

        return pandas.DataFrame(entries_rows(self._entries)).astype(
            dict.fromkeys(("rate", "rate_low", "rate_high"), "float64")
        )

    def plot(self) -> "Figure":
        from ..render import figure

        return figure.paint(compose_entries(self._entries))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file of the kind that its suffix names: .html, .png, .svg, .pdf, or .csv for the table."""
        export.save_comparison(self._entries, export.checked_path(path))

    def explore(self) -> Any:
        """A widget to pick recordings, sources and metrics, and to zoom in time."""
        return frontend.current().explorer({entry.label: entry.timeline for entry in self._entries})

    def __repr__(self) -> str:
        return to_text([entries_table(self._entries)])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return results.to_output([Plot(compose_entries(self._entries)), entries_table(self._entries)])


def compare(*recordings: Recording | str | os.PathLike[str], role: str | None = None) -> Comparison:
    """Compare recordings, or files that `load` reads, by each one's highest source of one role.

    By default that is the role which rose most in any of them, or in a recording of a node the node.
    """
    if not recordings or not all(isinstance(one, Recording | str | os.PathLike) for one in recordings):
        raise InputError(
            "compare takes recordings or their files, each as an argument: compare(before, after)."
        )
    if role is not None and role not in ROLES:
        raise unknown("role", role, ROLES)
    loaded = [one if isinstance(one, Recording) else load(one) for one in recordings]
    return compare_loaded(
        loaded, [one.label if isinstance(one, Recording) else Path(one).stem for one in recordings], role
    )


def compare_loaded(
    recordings: Sequence[Recording], names: Sequence[str | None], role: str | None
) -> Comparison:
    timelines = [recording._timeline for recording in recordings]
    role = role or _telling_role(timelines)
    entries: list[Entry] = []
    for number, (name, timeline) in enumerate(zip(names, timelines, strict=True), start=1):
        label = name or (timeline.header.host if role == "node" else f"recording {number}")
        if any(entry.label == label for entry in entries):
            label += f" ({number})"
        if not (highest := timeline.highest(role) or timeline.highest("main") or timeline.highest("node")):
            raise InputError(f"{label} has no samples to compare.")
        entries.append(Entry(label, timeline, *highest))
    return Comparison(entries)


def _telling_role(timelines: Sequence[Timeline]) -> str:
    rises = [
        (series.rise, source.role) for one in timelines for source, series in one.sizes("main", "worker")
    ]
    return max(rises, default=(0, "node"))[1]
