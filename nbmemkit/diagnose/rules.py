"""The rules over a recording, root causes before their symptoms."""

from collections.abc import Callable, Iterable

from ..model.findings import Finding
from ..model.timeline import Timeline
from . import pressure, workers

RULES: list[Callable[[Timeline], Iterable[Finding]]] = [
    workers.worker_deaths,
    workers.not_scaling,
    pressure.near_limit,
]


def diagnose(timeline: Timeline) -> list[Finding]:
    return [finding for rule in RULES for finding in rule(timeline)]
