"""Runs the rules, and tells their problems as one story: the cause first, with one fix."""

import dataclasses
import math
from collections.abc import Iterator

from ..forecast.formula import estimate
from ..model.account import Account
from ..model.computation import Incident, Work
from ..model.events import Accounted, Surveyed, WorkerOverLimit
from ..model.findings import Finding, Severity
from ..model.forecast import Estimate
from ..model.payloads import restore
from ..model.survey import Survey
from ..model.timeline import Timeline
from ..usercode.script import Edit, script_of
from . import cures, incidents
from .evidence import Evidence
from .problem import Problem
from .replacement import fix_from
from .rules import REGISTRY, problems_in
from .scene import Scene

_SHALLOW = ("loaded-in-kernel", "scheduler-growth")  # causes only where no deeper one is known
_CHANGE_THE_CODE = "Change your code like this:"


def diagnose(evidence: Evidence) -> list[Finding]:
    problems = problems_in(evidence)
    if evidence.work and evidence.estimate and evidence.estimate.is_trouble:
        problems = _with_forecast(evidence.work, evidence.estimate, problems)
    if evidence.account:  # the most at stake leads
        problems.sort(
            key=lambda pair: (REGISTRY[pair[0]].role == "symptom", -pair[1].evidence.get("size", math.inf))
        )
    problems.sort(
        key=lambda pair: (pair[1].severity == "info", pair[1].severity != "error" or bool(evidence.work))
    )
    findings = [_finding(code, problem, _fix(evidence.work, [(code, problem)])) for code, problem in problems]
    if not (timeline := evidence.timeline):
        return findings
    if incident := incidents.incident_in(timeline):
        return _story(timeline, incident, findings)
    return [_with_own_code(timeline, one) if one.code == "loaded-in-kernel" else one for one in findings]


def findings_so_far(timeline: Timeline) -> list[Finding]:
    """Deaths and stalls are told at once, for the cell may never end."""
    trouble = problems_in(Evidence(timeline), ("stalled", "worker-killed", "worker-lost"))
    return diagnose(Evidence(timeline)) if trouble else []


def _finding(code: str, problem: Problem, fix: str) -> Finding:
    return Finding(code, problem.severity, problem.summary, problem.evidence, fix, problem.time)


def _with_forecast(
    work: Work, found: Estimate, problems: list[tuple[str, Problem]]
) -> list[tuple[str, Problem]]:
    """Data that was only opened is not taken to be wanted whole."""
    is_told = any(
        problem.severity != "info" or (code in ("result-too-large", "not-lazy") and found.load.is_assembly)
        for code, problem in problems
    )
    return problems if is_told else [cures.foreseen(work, found), *problems]


def _fix(work: Work | None, problems: list[tuple[str, Problem]]) -> str:
    """The first problem's. It takes in the edits of the others, or they would strike next."""
    code, first = problems[0]
    if not (work and first.edits):
        return first.fix
    died = bool(work.incident and work.incident.killed_the_kernel)
    chosen = [
        problem.edits for _, problem in problems if problem.edits and (problem.sure or problem is first)
    ]
    edits = [edit for own in chosen for edit in own]
    can_follow = work.computation.verb not in ("open", "build", "use") and all(
        any(edit.change for edit in own) for own in chosen
    )
    if can_follow and _would_fail(work, code, edits):
        others = (cures.cheapest(work, start) for start in (edits, ()))
        edits = min(
            (one for one in others if one and not _would_fail(work, code, one)),
            key=lambda one: cures.cost(work, one),
            default=[],
        )
    elif can_follow and not work.incident and estimate(cures.after(work, edits)).spilled:
        edits = cures.cheapest(work, edits) or edits
    return fix_from(script_of(work), edits, _CHANGE_THE_CODE, sure=first.sure, names_lost=died) or first.fix


def _would_fail(work: Work, code: str, edits: list[Edit]) -> bool:
    """By the forecast, or by the rule that asked for the edits."""
    edited = cures.after(work, edits)
    is_found_again = any(
        problem.severity != "info" for _, problem in problems_in(Evidence(work=edited), [code])
    )
    is_slow = not work.incident and cures.rereads_too_much(edited)
    return is_found_again or is_slow or estimate(edited).forecast.fits is False


def _with_own_code(timeline: Timeline, finding: Finding) -> Finding:
    """Data came into the kernel and did no harm yet. The cure is the one that it would need if it had."""
    incident = incidents.measured(timeline, Incident(finding.time or 0, True, "pressed"))
    causes = (
        cause for work in incidents.work_behind(timeline, incident) for cause in _causes_in(work, incident)
    )
    return next((dataclasses.replace(finding, fix=cause.fix) for cause in causes), finding)


def _story(timeline: Timeline, incident: Incident, symptoms: list[Finding]) -> list[Finding]:
    works = list(incidents.work_behind(timeline, incident))
    if causes := next(filter(None, _explanations(Scene(timeline, incident), works, symptoms)), None):
        severity: Severity = "error" if incident.kind in ("killed", "refused") else "warning"
        causes = [dataclasses.replace(cause, severity=severity, time=incident.time) for cause in causes]
        return [
            *causes,
            *(
                dataclasses.replace(one, fix=causes[0].fix)
                if REGISTRY[one.code].role == "symptom" or one.code in _SHALLOW
                else one
                for one in symptoms
                if one.summary != causes[0].summary
            ),
        ]
    if incident.kind == "grew":
        return symptoms
    if any(REGISTRY[one.code].role == "cause" for one in symptoms):
        return sorted(
            symptoms, key=lambda one: (one.severity == "info", REGISTRY[one.code].role == "symptom")
        )
    return [
        dataclasses.replace(one, summary=f"{one.summary} {incidents.ruled_out(works, incident)}")
        if one is symptoms[0] and one.code != "steady-growth"
        else one
        for one in symptoms
    ]


def _explanations(scene: Scene, works: list[Work], symptoms: list[Finding]) -> Iterator[list[Finding]]:
    """From the most exact to the least. The first that is not empty is told."""

    def seen(*codes: str) -> Iterator[list[Finding]]:
        for code in codes:
            yield [
                _finding(code, problem, problem.fix)
                for _, problem in problems_in(Evidence(scene=scene), [code])
            ]

    incident = scene.incident
    if incident.kind == "grew":
        yield from seen("unsized-results", "native-cache")
        return
    yield from seen("join-fan-out")
    if at_the_limit := incident.kind in ("killed", "refused", "pressed"):
        yield [
            one
            for one in symptoms
            if one.code == "tmpfs" and one.evidence["growth"] > one.evidence["limit"] / 2
        ]
        yield from seen("broadcast", "many-processes")
    yield from (_causes_in(work, incident) for work in works)
    yield from seen("unsized-results")
    around = list(_causes_around(scene.timeline, incident))
    yield [finding for finding in around if finding.code not in ("large-variable", "wasteful-dtype")]
    if at_the_limit:
        yield from seen(
            "skewed-key", "open-figures", "wasteful-dtype", "large-variable", "hungry-task", "native-cache"
        )
        if not any(_says_more_than_a_line(finding, scene) for finding in symptoms):
            yield from seen("hungry-line")
    yield around if incident.kind != "refused" else []
    if _killed_by_the_system(scene.timeline, incident):
        yield [one for one in symptoms if one.code == "page-cache"]


def _killed_by_the_system(timeline: Timeline, incident: Incident) -> bool:
    """As opposed to by Dask."""
    return incident.kind == "killed" and not timeline.events(WorkerOverLimit)


def _says_more_than_a_line(finding: Finding, scene: Scene) -> bool:
    if finding.code == "loaded-in-kernel":
        without_chunks = bool(scene.last and scene.last.rise.call.startswith("xarray."))
        return without_chunks or finding.evidence["fetched"] > finding.evidence["read"]
    return REGISTRY[finding.code].role == "cause"


def _causes_in(work: Work, incident: Incident) -> list[Finding]:
    found = [pair for pair in problems_in(Evidence(work=work)) if incidents.explains(*pair, work, incident)]
    found.sort(key=lambda pair: incidents.rank(pair[0], pair[1], work, incident))
    fix = _fix(work, found) if found else ""
    return [_finding(code, problem, fix) for code, problem in found]


def _causes_around(timeline: Timeline, incident: Incident) -> Iterator[Finding]:
    """From the account of memory and the cluster's settings, as they were when the watch ended."""
    event = next((one for one in timeline.events(Accounted, Surveyed) if one.time >= incident.time), None)
    if (
        isinstance(event, Accounted)
        and incident.kind != "large graph"
        and (account := restore(event, Account))
    ):
        for finding in diagnose(Evidence(account=account)):
            if (
                REGISTRY[finding.code].role == "cause"
                and finding.evidence.get("size", 0) >= account.stock["before"] / 2 >= account.limit / 4
            ):
                yield finding
    elif isinstance(event, Surveyed) and (survey := restore(event, Survey)):
        by_system = _killed_by_the_system(timeline, incident)
        for finding in diagnose(Evidence(survey=survey)):
            if (finding.code == "limit-mismatch" and by_system) or (
                finding.code == "tmpfs" and incident.spilled
            ):
                yield finding
