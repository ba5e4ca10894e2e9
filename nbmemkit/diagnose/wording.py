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
    is_users = work and any(
        getattr(site.statement, "name", "") in task.split(" + ") for site in script_of(work).lines
    )
    steps = [step for step in work.steps if f"-{step.name}-" in f"-{task}-"] if work and not is_users else []
    step = max(steps, key=lambda step: (step.is_rechunk, step.chunk_bytes), default=None)
    return call_behind(work, step, f"`{task}`") if work and step else f"`{task}`"


def listed(keys: Sequence[str]) -> str:
    return " and ".join(f"`{key}`" for key in dict.fromkeys(keys)) or "the key"
