"""Names the parts of some work as the user wrote them."""

from collections.abc import Sequence

from ..model.computation import Step, Work
from ..model.tables import TableStep
from ..usercode.script import script_of, site_behind


def label(step: Step) -> str:
    return f"`{step.variable}`" if step.variable else "the data"


def call_behind(work: Work, step: Step | TableStep, otherwise: str = "") -> str:
    """Such as "`.chunk(time=-1)` in line 3"."""
    site = site_behind(work, step)
    return script_of(work).quote(site) if site else otherwise


def starting_call(work: Work, otherwise: str) -> str:
    script = script_of(work)
    return script.quote(script.call) if script.call else otherwise


def task_title(work: Work | None, task: str) -> str:
    """Dask names a task after its steps, unless it calls one of the user's functions."""
    functions = {getattr(site.statement, "name", "") for site in script_of(work).lines} if work else set()
    if not work or functions & {*task.split(" + ")}:
        return f"`{task}`"
    for table in work.computation.tables:
        if task.startswith(table.task) or table.operation in task:
            return call_behind(work, table, f"`{task}`")
    if task.startswith("repartition"):  # a table's partitions are joined for its result
        return starting_call(work, f"`{task}`")
    steps = (step for step in work.steps if f"-{step.name}-" in f"-{task}-")
    step = max(steps, key=lambda step: (step.is_rechunk, step.chunk_bytes), default=None)
    return call_behind(work, step, f"`{task}`") if step else f"`{task}`"


def listed(keys: Sequence[str]) -> str:
    return " and ".join(f"`{key}`" for key in dict.fromkeys(keys)) or "the key"
