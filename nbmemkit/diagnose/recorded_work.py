"""The work that a recording saw submitted, with what it had to work with."""

from collections.abc import Iterable

from ..model.capacity import Capacity
from ..model.computation import Computation, Incident, Work
from ..model.events import Submitted, TasksRan
from ..model.payloads import code_at, restore
from ..model.tasks import Measured, TaskKind, Tasks
from ..model.timeline import Timeline


def own_limit(timeline: Timeline) -> int:
    main = timeline.highest("main")
    return int(timeline.header.details.get("budget") or (main and main[0].limit) or 0)


def work_of(timeline: Timeline, event: Submitted, incident: Incident | None = None) -> Work | None:
    if (computation := restore(event, Computation)) is None:
        return None
    statement, main, limit = timeline.statement_at(event.time), timeline.highest("main"), own_limit(timeline)
    return Work(
        computation,
        _capacity(timeline, computation, limit),
        limit,
        code_at(timeline, event.time),
        statement.line if statement else None,
        incident,
        Tasks(_own_functions(timeline.tasks.values(), computation, event.time)),
        main[1].at(event.time) if main else 0,
    )


def last_work(timeline: Timeline) -> Work | None:
    """If it runs the tasks of an array or a table."""
    submitted = timeline.events(Submitted)
    work = work_of(timeline, submitted[-1]) if submitted else None
    return (
        work if work and work.computation.verb in ("compute", "persist", "write") and work.own_limit else None
    )


def _capacity(timeline: Timeline, computation: Computation, limit: int) -> Capacity:
    latest = {source.name: source for source in timeline.with_role("worker")}.values()
    if computation.threads or not latest:
        return Capacity(limit, computation.threads or 1)
    sizes = [(source.limit or limit // len(latest), source.details.get("threads", 1)) for source in latest]
    return Capacity(*min(sizes, key=lambda size: size[0] / size[1]), len(latest), clustered=True)


def _own_functions(finished: Iterable[TasksRan], computation: Computation, since: float) -> list[TaskKind]:
    """The steps cannot tell what those need, but the recording can."""
    return [
        TaskKind(
            ran.prefix,
            (),
            ran.task,
            ran.calls,
            Measured(ran.added, ran.result, "watch", largest_chunk=computation.largest_chunk),
        )
        for ran in finished
        if ran.task != ran.prefix and ran.time >= since
    ]
