"""The widget of `Comparison.explore()`."""

import itertools
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from ..model.timeline import COUNTS, Timeline
from ..render import svg
from ..render.comparing import Entry, compose_entries
from ..render.document import Sentence, Table, to_html
from ..render.metrics import meaning_of

_MOST_CURVES = 24


def explorer(timelines: Mapping[str, Timeline]) -> Any:
    series = [
        (label, timeline, source, metric, values)
        for label, timeline in timelines.items()
        for source in timeline.sources.values()
        for metric, values in timeline.series.get(source.id, {}).items()
        if metric not in COUNTS
    ]
    processes = {source.name for _, _, source, _, _ in series if source.role in ("main", "worker")}
    names = list({source.name: None for _, _, source, _, _ in series})
    metrics = list({metric: None for _, _, _, metric, _ in series})

    def chooser(title: str, options: list[str], chosen: list[str]) -> Any:
        return widgets.SelectMultiple(
            description=title, options=options, value=chosen, layout={"width": "270px"}
        )

    runs = chooser("Recordings", list(timelines), list(timelines))
    sources = chooser("Sources", names, [name for name in names if name in processes or not processes])
    measures = chooser("Metrics", metrics, ["rss" if processes else "used"])
    end = max(*(timeline.duration for timeline in timelines.values()), 0.001)
    zoom = widgets.FloatRangeSlider(
        value=(0, end),
        max=end,
        step=end / 500,
        description="Seconds",
        continuous_update=False,
        layout={"width": "95%", "max_width": "700px"},
    )
    chart, meanings = widgets.HTML(), widgets.HTML()

    def update(_: object = None) -> None:
        chosen = [row for row in series if row[0] in runs.value and row[2].name in sources.value]
        shown = [row for row in chosen if row[3] in measures.value]
        names = _telling_words([(label, source.name, metric) for label, _, source, metric, _ in shown])
        entries = [Entry(name, row[1], row[2], row[4]) for name, row in zip(names, shown, strict=True)]
        composed = compose_entries(entries[:_MOST_CURVES], None if zoom.value == (0, end) else zoom.value)
        if composed.curves:
            more = (
                f"These are the first {_MOST_CURVES} of {len(shown)} curves. Choose fewer to see the others."
            )
            chart.value = svg.paint(composed, inline=True) + (
                Sentence(more).html() if shown[_MOST_CURVES:] else ""
            )
        else:
            chart.value = Sentence(why_empty([row[3] for row in chosen]), strong=True).html()
        meanings.value = to_html([Table((), [(f"`{name}`", meaning_of(name)) for name in measures.value])])

    def why_empty(available: list[str]) -> str:
        if unchosen := [one.description for one in (runs, sources, measures) if not one.value]:
            return f"Choose at least one entry under {unchosen[0]}."
        if not available:
            return "The chosen recordings do not have the chosen sources. Choose others."
        if not set(available) & set(measures.value):
            having = ", ".join(f"`{metric}`" for metric in dict.fromkeys(available))
            return f"The chosen sources were not measured in that way. Their metrics are {having}."
        return "Nothing was measured in this stretch of time. Widen it with the slider."

    for control in (runs, sources, measures, zoom):
        control.observe(update, "value")
    update()
    choosers = widgets.HBox([runs, sources, measures], layout={"flex_flow": "row wrap"})
    return widgets.VBox([choosers, zoom, chart, meanings])


def _telling_words(rows: list[tuple[str, str, str]]) -> list[str]:
    """Each row by the fewest of its words that tell all the rows apart."""
    choices = (places for number in (1, 2) for places in itertools.combinations(range(3), number))
    apart = (
        places for places in choices if len({tuple(row[n] for n in places) for row in rows}) == len(rows)
    )
    places = next(apart, (0, 1, 2))
    return [" ".join(row[n] for n in places) for row in rows]
