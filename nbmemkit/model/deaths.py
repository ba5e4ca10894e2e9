"""Which workers died, as opposed to being sent away."""

from .timeline import Event, Timeline


def deaths(timeline: Timeline) -> list[Event]:
    dismissed = {event.source for event in timeline.events("worker-dismissed")}
    # An interrupt reaches the workers of a plain LocalCluster too.
    interrupts = [
        event.time for event in timeline.events("error") if event.details["type"] == "KeyboardInterrupt"
    ]
    left = [
        event for event in timeline.events("worker-left") if all(abs(event.time - t) > 1 for t in interrupts)
    ]
    return [event for event in left if not event.details["expected"] and event.source not in dismissed]
