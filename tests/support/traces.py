"""Generated recordings, for what cannot be run here."""

from nbmemkit import Recording
from nbmemkit.model.timeline import Event, Header, Source, Timeline

from . import MiB


class Trace:
    def __init__(self, label=None, interval=0.1, **details):
        self.timeline = Timeline(Header("generated", label, 1.7e9, "host", interval, details))

    def source(self, name, role, limit=None, *, details=None, **metrics):
        """Each metric is a list of sizes in MiB, one per interval; `limit` is in MiB too."""
        self.timeline.add_source(
            Source(name, role, name, "host", None, limit and limit * MiB, True, details or {})
        )
        for metric, values in metrics.items():
            for tick, value in enumerate(values):
                self.timeline.add_sample(tick * self.timeline.header.interval, name, {metric: value * MiB})
        return self

    def event(self, time, kind, source=None, **details):
        self.timeline.add_event(Event(time, kind, source, details))
        return self

    def recording(self):
        self.timeline.end = self.timeline.duration
        return Recording(self.timeline)
