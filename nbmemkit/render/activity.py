"""What was running when: the lines and the tasks that a chart names under the pointer."""

import heapq
import itertools
from collections.abc import Iterable, Iterator

from ..model.events import CellEnd, Running, Statement
from ..model.tasks import task_title
from ..model.timeline import Timeline
from ..usercode.lines import TOP_LEVEL, sightings
from .chart import Activity

_MOST_STATEMENTS, _MOST_LINES, _STRETCHES = 60, 20, 60  # these keep a saved output small
_MOST_NAMES, _LONGEST_NAME = 3, 30
_RISING = 0.15  # seconds before a rise was seen, in which its line is taken to have run


def activity(timeline: Timeline, *, live: bool) -> list[Activity]:
    """Lines inside functions cost too much to look up for each frame."""
    lines = [] if live else _joined(_lines(timeline))
    return [
        *longest(_statements(timeline), _MOST_STATEMENTS),
        *longest(lines, _MOST_LINES),
        *_joined(_tasks(timeline)),
    ]


def longest(found: Iterable[Activity], most: int) -> list[Activity]:
    return sorted(heapq.nlargest(most, found, key=lambda one: one.end - one.start))


def _joined(found: Iterable[Activity]) -> list[Activity]:
    """Neighbours with the same words become one."""
    joined: list[Activity] = []
    for one in found:
        if joined and joined[-1].words == one.words and one.start <= joined[-1].end:
            joined[-1] = joined[-1]._replace(end=one.end)
        else:
            joined.append(one)
    return joined


def _statements(timeline: Timeline) -> Iterator[Activity]:
    for event, end in timeline.with_ends(CellEnd, Statement):
        if isinstance(event, Statement):
            cell = f"cell [{event.cell}], " if timeline.has_cells else ""
            yield Activity(event.time, end, f"{cell}line {event.line}: {event.text}")


def _lines(timeline: Timeline) -> Iterator[Activity]:
    previous = 0.0
    for time, _, _, line in sightings(timeline):
        if line and (line.function != TOP_LEVEL or line.file):
            yield Activity(
                max(time - _RISING, previous), time, f"{line.where}: {line.quote}".replace("`", "")
            )
            previous = time


def _tasks(timeline: Timeline) -> Iterator[Activity]:
    """Those of all workers together, in equal stretches of time."""
    width = max(timeline.duration, 0.001) / _STRETCHES
    names: list[set[str]] = [set() for _ in range(_STRETCHES + 1)]
    events = sorted(timeline.events(Running), key=lambda event: event.source or "")
    for source, group in itertools.groupby(events, lambda event: event.source):
        changes, sizes = list(group), timeline.series.get(source or "", {}).get("rss")
        starts = [max(event.time - event.since, 0) for event in changes]
        ends = [*starts[1:], sizes.times[-1] if sizes else timeline.duration]
        for event, start, end in zip(changes, starts, ends, strict=True):
            for stretch in names[int(start / width) : int(end / width) + 1]:
                stretch.update(event.tasks)
    for number, stretch in enumerate(names):
        if stretch:
            named = ", ".join(
                task_title(name, quote="")[:_LONGEST_NAME] for name in sorted(stretch)[:_MOST_NAMES]
            )
            more = f" and {len(stretch) - _MOST_NAMES} more" if len(stretch) > _MOST_NAMES else ""
            yield Activity(number * width, (number + 1) * width, f"tasks: {named}{more}")
