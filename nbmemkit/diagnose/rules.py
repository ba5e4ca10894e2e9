"""The rules over a recording, root causes before their symptoms."""

from collections.abc import Callable, Iterable

from ..model.findings import Finding
from ..model.timeline import Timeline
from . import death, growth, pressure, slow_leaks, traffic, workers

RULES: list[Callable[[Timeline], Iterable[Finding]]] = [
    death.kernel_killed,
    pressure.memory_error,
    slow_leaks.node_leak,
    slow_leaks.slow_growth,
    pressure.tmpfs,
    pressure.page_cache,
    growth.steady_growth_on_workers,
    workers.worker_deaths,
    traffic.costly_results,
    traffic.scheduler_growth,
    traffic.loaded_in_kernel,
    growth.steady_growth_in_main,
    workers.not_scaling,
    pressure.spilling,
    pressure.near_limit,
]


def diagnose(timeline: Timeline) -> list[Finding]:
    findings = [finding for rule in RULES for finding in rule(timeline)]
    return sorted(findings, key=lambda finding: finding.severity == "info")
