"""What only the kernel knows of a watched cluster: how many workers it wants, and why a job ended."""

import time
from typing import Any

from ..record import records
from ..record.records import Record
from .jobs import Job, cause_of_end, jobs_of

_LOG_PATIENCE = 60.0  # some systems deliver a job's log only after its end


def _planned(cluster: Any) -> set[str]:
    """The names of the workers that a cluster of distributed's own kind wants."""
    spec = list(getattr(cluster, "worker_spec", {}).items())
    return {f"{name}{suffix}" for name, entry in spec for suffix in entry.get("group", [""])}


def demand(cluster: Any) -> dict[str, int]:
    """`requested` workers and, if it adapts, its `maximum`. Gateway keeps these on the scheduler."""
    figures = {"requested": len(_planned(cluster))} if hasattr(cluster, "worker_spec") else {}
    adaptive = getattr(cluster, "_adaptive", None)
    if figures and adaptive and adaptive.state == "running":
        figures["maximum"] = int(min(adaptive.maximum, 10**6))
    return figures


class Inquests:
    """Looks into each worker that left unannounced, as those of a cluster that is scaled down do too."""

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._names: dict[str, str] = {}
        self._wanted: set[str] = set()
        self._open: dict[str, tuple[Job, float]] = {}

    def notice(self, record: Record) -> list[Record]:
        if record[0] == "source" and record[1]["role"] == "worker":
            self._names[record[1]["id"]] = name = record[1]["name"].removeprefix("worker ")
            if name not in self._wanted:
                self._wanted |= _planned(self._cluster)
        elif record[0] == "event" and record[3] == "worker-left":
            _, when, source_id, _, details = record
            name = self._names.pop(source_id, "")
            if name in self._wanted and name not in _planned(self._cluster):
                self._wanted.remove(name)
                return [records.event(when, "worker-dismissed", source_id)]
            jobs = [] if details["expected"] else jobs_of(self._cluster)
            if job := next((job for job in jobs if job.runs(name)), None):
                self._open[source_id] = job, when
        return []

    def verdicts(self) -> list[Record]:
        found = []
        for source_id, (job, when) in list(self._open.items()):
            if cause := cause_of_end(job.log()):
                found.append(
                    records.event(when, "job-ended", source_id, job=job.id, line=cause[0], memory=cause[1])
                )
            if cause or time.monotonic() > when + _LOG_PATIENCE:
                del self._open[source_id]
        return found
