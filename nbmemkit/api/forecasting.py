"""`check` of work that Dask is to do: reads it, perhaps tries it, and reports the forecast."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..clusters.capacity import capacity_of
from ..clusters.clients import current_client
from ..clusters.inventory import bytes_on_workers
from ..clusters.running import running_cluster
from ..diagnose.engine import diagnose
from ..diagnose.evidence import Evidence
from ..forecast.formula import estimate
from ..graphs.arrays import can_judge, dask_arrays_of, read_array
from ..graphs.dataframe_internals import is_table
from ..graphs.delayed import delayed_among, read_delayed
from ..graphs.tables import read_with_expressions
from ..graphs.tasks import TaskGraph, count_tasks, first_keys
from ..model.computation import Computation, Work
from ..model.errors import kind_of
from ..model.tasks import TaskKind, Tasks
from ..model.units import MiB
from ..probes.system.limits import memory_limit
from ..probes.system.process import own_rss
from ..rehearsal.array_trials import try_tasks
from ..rehearsal.process import TrialProcess
from ..rehearsal.table_trials import try_tables
from ..render import accounts, forecast
from ..render.document import Sentence
from ..watching.known_tasks import with_known
from ..watching.recorder import recorder
from . import frontend
from .report import Report

_WORKER_ITSELF = 35 * MiB  # beside the libraries that a trial's process has imported
_MOST_TASKS, _MOST_TASKS_TO_TRY = 8000, 40_000  # that are built; it takes about 0.1 ms and 2 kB for each


def check_work(obj: Any, name: str, names: Mapping[str, object], *, trial: bool, line: str) -> Report:
    notes: list[str] = []
    if is_table(obj):
        work = _table_work(obj, name, notes if trial else None)
    elif calls := delayed_among(obj):
        work = _array_work(calls, *read_delayed(calls, name, names), names, notes if trial else None)
    elif can_judge(obj):
        work = _array_work(
            dask_arrays_of(obj), *read_array(obj, name, names), names, notes if trial else None
        )
    else:
        kinds = "dask arrays that have a shape, Dask and pandas tables, `delayed` calls, xarray objects and clients"
        return Report([Sentence(f"Cannot judge {kind_of(obj)}: only {kinds}.")], [])
    work = _in_its_surroundings(work, names, line)
    found = estimate(work)
    body = [*forecast.describe(work, found, notes), *accounts.overview(work)]
    all_clear = "No problem found." if found.forecast.fits and not work.unjudged else ""
    return Report(body, diagnose(Evidence(work=work, estimate=found)), all_clear, found.forecast)


def _work_of(computation: Computation) -> Work:
    return Work(
        computation, capacity_of(current_client(), measured=True), memory_limit().amount, own_size=own_rss()
    )


def _in_its_surroundings(work: Work, names: Mapping[str, object], line: str) -> Work:
    """With the user's code and their cluster, and with the one size that a worker is taken to have at rest."""
    computation = dataclasses.replace(work.computation, cluster=running_cluster(current_client(), names))
    with_libraries = (
        work.tasks.at_rest + _WORKER_ITSELF if work.tasks.at_rest else computation.typical_at_rest
    )
    resting = max(work.capacity.resting, with_libraries) if work.capacity.clustered else work.own_size
    return dataclasses.replace(
        work,
        computation=computation,
        capacity=dataclasses.replace(work.capacity, resting=resting),
        code=frontend.current().code_of_check(line),
    )


@contextmanager
def _trial(work: Work, notes: list[str]) -> Iterator[TrialProcess]:
    budgets = [session.header.details.get("budget") for session in recorder.sessions]
    limit = min([memory_limit().amount, *filter(None, budgets)])
    with frontend.current().progress() as progress, TrialProcess(work.capacity, limit, progress) as process:
        yield process
    notes += dict.fromkeys(process.notes)


def _array_work(
    collections: list[Any],
    computation: Computation,
    layers: list[str],
    names: Mapping[str, object],
    notes: list[str] | None,
) -> Work:
    """With a list for its `notes`, a trial is run."""
    work, steps = _work_of(computation), dict(zip(layers, computation.steps, strict=True))
    tasks, graph = Tasks(count=count_tasks(collections, steps)), None
    if collections and not computation.is_opaque:
        if tasks.count <= (_MOST_TASKS if notes is None else _MOST_TASKS_TO_TRY):
            graph = TaskGraph(collections, steps)
            tasks = graph.digest()
        elif notes is not None and (keys := first_keys(collections, steps)):
            graph = TaskGraph(collections, steps, keys)
        else:
            own = enumerate(computation.steps)
            kinds = [
                TaskKind(step.name, (place,), step.function, step.chunks)
                for place, step in own
                if step.function
            ]
            tasks = dataclasses.replace(tasks, kinds=kinds)
    if graph and notes is not None:
        with _trial(work, notes) as process:
            tasks = try_tasks(graph, computation.steps, tasks, process)
    kinds = [with_known(kind, computation, names) for kind in tasks.kinds]
    if tasks.order and all(kind.measured or kind.steps or not kind.function for kind in kinds):
        computation = dataclasses.replace(
            computation, unjudged=() if notes and computation.result is not None else computation.unjudged
        )
    return dataclasses.replace(work, computation=computation, tasks=dataclasses.replace(tasks, kinds=kinds))


def _table_work(table: Any, name: str, notes: list[str] | None) -> Work:
    computation, expressions = read_with_expressions([table], name, "check")
    work, steps, at_rest = _work_of(computation), computation.tables, 0
    if persisted := sum(step.partitions for step in steps if step.operation == "persisted"):
        each = bytes_on_workers(table, current_client()) / persisted
        steps = [
            dataclasses.replace(step, nbytes=int(each * step.partitions))
            if each and step.operation == "persisted"
            else step
            for step in steps
        ]
    if notes is not None and steps:
        with _trial(work, notes) as process:
            if computation.embedded > process.room / 4:
                process.notes.append("The table inside the graph is too large to copy to that process.")
            else:
                steps, at_rest = try_tables(steps, expressions, process)
    is_measured = all(
        step.working is not None and not step.at_most and (step.skew or step.operation != "shuffle")
        for step in steps
    )
    unjudged = () if is_measured and not computation.is_opaque else computation.unjudged
    return dataclasses.replace(
        work,
        computation=dataclasses.replace(computation, tables=steps, unjudged=unjudged),
        tasks=Tasks(at_rest=at_rest),
    )
