"""Which workers died, as opposed to being sent away."""

from .timeline import Event, Timeline


def deaths(timeline: Timeline) -> list[Event]:
    dismissed = {event.source for event in timeline.events("worker-dismissed")}
    left = timeline.events("worker-left")
    return [event for event in left if not event.details["expected"] and event.source not in dismissed]
