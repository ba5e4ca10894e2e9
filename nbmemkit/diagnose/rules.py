"""The rules over a recording, root causes before their symptoms."""

from collections.abc import Callable, Iterable

from ..model.findings import Finding
from ..model.timeline import Timeline
from . import pressure

RULES: list[Callable[[Timeline], Iterable[Finding]]] = [
    pressure.near_limit,
]


def diagnose(timeline: Timeline) -> list[Finding]:
    return [finding for rule in RULES for finding in rule(timeline)]
