"""Batch jobs that asked for far more memory than their work used, and so waited longer in the queue."""

import re
from collections.abc import Sequence

from ...forecast.formula import rounded
from ...model.capacity import SPILLS_AT
from ...model.events import Raised
from ...model.findings import Finding
from ...model.timeline import Timeline
from ...model.units import format_size, size_argument

_BATCH_WORKER = re.compile(r"\w+Cluster-\d")  # as dask-jobqueue names them
_MARGIN = 1.2


def would_have_been_enough(timeline: Timeline, findings: Sequence[Finding]) -> str:
    """Of a healthy run whose workers all stayed under a third of their limit. Otherwise nothing."""
    workers = list(timeline.sizes("worker"))
    if (
        not (workers and timeline.tasks)
        or timeline.events(Raised)
        or any(finding.severity != "info" for finding in findings)
        or not all(_BATCH_WORKER.match(source.details.get("dask_name", "")) for source, _ in workers)
    ):
        return ""
    peak, limit = max(series.peak for _, series in workers), min(source.limit or 0 for source, _ in workers)
    enough = rounded(_MARGIN * peak / SPILLS_AT)
    if 3 * peak >= limit or enough >= limit:
        return ""
    return (
        f"The workers used at most {format_size(peak)} of the {format_size(limit)} that each asked for. For this "
        f"work `--memory {size_argument(enough)}` would have been enough, and smaller jobs leave the queue sooner."
    )
