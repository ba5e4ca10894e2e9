"""Processes that each fit, and pass the limit together."""

import ast
from collections.abc import Iterator

from ...model.events import OverBudget
from ...model.units import count, format_size
from ...usercode.script import Edit, Script, Site, script_at
from ..problem import Problem, advice
from ..replacement import fix_from
from ..scene import Scene

_POOLS = {"Pool": "processes", "ProcessPoolExecutor": "max_workers"}
_COUNTS = ("processes", "max_workers", "n_jobs", "num_workers")


def many_processes(scene: Scene) -> Iterator[Problem]:
    timeline, process, time = scene.timeline, scene.process, scene.incident.time
    if not process or scene.incident.kind not in ("killed", "pressed"):
        return
    passing = next(iter(timeline.events(OverBudget)), None) if scene.incident.in_kernel else None
    totals = series.between(time - 1, time + 0.5) if (series := timeline.metric(process, "total")) else []
    total, own = max((value for _, value in totals), default=0), scene.reading("rss")
    if passing:
        total, own = (
            passing.size,
            max(own, passing.main),
        )  # forks share the kernel's pages, but it needs them all
    if total < 0.8 * scene.limit or total - own < total / 3:
        return
    sizes = {
        source.id: max(value for _, value in points)
        for source, size in timeline.sizes("child", "worker")
        if source.host == process.host and (points := size.between(time - 2, time + 0.5))
    }
    near = [timeline.sources[name] for name, size in sizes.items() if size > max(sizes.values()) / 3]
    number = max(len(near) if scene.incident.in_kernel else scene.reading("subprocesses"), 1)
    are_workers = scene.incident.in_kernel and any(source.role == "worker" for source in near)
    each = (total - own) // number
    fit = min(int((0.85 * scene.limit - own) // each), number - 1)
    were_growing = scene.incident.kind == "killed" or passing
    fit = min(fit, number // 2) if were_growing else fit
    others = count(number, "local worker" if are_workers else "process")
    fitting = f"{'at most ' if were_growing else ''}{fit} would fit" if fit > 0 else "not even one fits"
    unseen = "" if scene.incident.in_kernel else " Dask looks only at the worker's own memory."
    yield Problem(
        "warning",
        f"{process.title} ({format_size(own)}) and {others} that it started, of about {format_size(each)} each, "
        f"took {format_size(total)} together. They all share the limit of {format_size(scene.limit)}, so "
        f"{fitting}.{unseen}",
        {"size": total, "limit": scene.limit, "processes": number, "fit": max(fit, 0)},
        _fix(scene, fit, are_workers),
    )


def _fix(scene: Scene, fit: int, are_workers: bool) -> str:
    if are_workers:
        return advice("Start fewer or smaller workers, so that their limits and the kernel add up to less.")
    if fit < 1:
        return advice("Give each process a smaller part of the work, or ask for more memory.")
    words = f"Use {count(fit, 'process')} at a time."
    script = script_at(scene)
    edits = _with_count(script, fit) if scene.incident.in_kernel else []
    return fix_from(script, edits, words, names_lost=scene.incident.killed_the_kernel) or advice(words)


def _is_written_out(value: Site | None) -> bool:
    """Not merely passed on from elsewhere."""
    return value is not None and not (value.scope and isinstance(value.node, ast.Name | ast.Attribute))


def _with_count(script: Script, number: int) -> list[Edit]:
    """Nothing unless just one call says how many processes to start."""
    found = []
    for call in (call for site in script.relevant for call in site.nodes(ast.Call)):
        if keyword := next((name for name in _COUNTS if _is_written_out(call.keyword(name))), None):
            found.append(call.with_keyword(keyword, str(number)))
        elif call.name in _POOLS and call.node.args:
            found.append([call.at(call.node.args[0]).replaced(str(number))])
        elif call.name in _POOLS and not call.keyword(_POOLS[call.name]):
            found.append(call.with_keyword(_POOLS[call.name], str(number)))
    return found[0] if len(found) == 1 else []
