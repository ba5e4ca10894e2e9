"""Marks as stretches of time."""

from .timeline import Event, Timeline


def marks(timeline: Timeline) -> list[tuple[Event, float, int]]:
    """Each mark with the time at which it ended and how deeply it is nested."""
    ends = {event.details["id"]: event.time for event in timeline.events("mark-end")}
    found = []
    enclosing: list[float] = []
    for event in timeline.events("mark"):
        end = ends.get(event.details["id"], timeline.duration)
        enclosing = [other for other in enclosing if other > event.time]
        found.append((event, end, len(enclosing)))
        enclosing.append(end)
    return found
