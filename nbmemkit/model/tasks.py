"""A graph's tasks as plain data. Only a check has these; a recording keeps no more than the steps."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Measured:
    """The hungriest of the calls of one kind of task that were seen. `added` includes the `result`."""

    added: int
    result: int
    by: Literal["trial", "watch"] = "trial"
    is_cut_short: bool = False  # it needs more than that
    lingering: int = 0  # what each further call leaves behind, beside its result
    largest_chunk: int = 0  # among its steps at the time, so that the figures can follow a change of chunks


@dataclass(frozen=True)
class TaskKind:
    """Tasks that do the same, once Dask has fused them."""

    name: str
    steps: tuple[int, ...]  # the places of the steps that each does, its last one first
    function: str = ""  # the user's own, if it calls one
    count: int = 0
    measured: Measured | None = None
    hides_source: bool = False  # it makes or reads chunks, but Dask fused that into a step of unknown size


@dataclass(frozen=True)
class Tasks:
    """`order` has each task's kind and the places of its inputs, in Dask's order. Of a large graph it is empty."""

    kinds: list[TaskKind] = field(default_factory=list)
    order: list[tuple[int, tuple[int, ...]]] = field(default_factory=list)
    count: int = 0
    at_rest: int = 0  # the size of a trial's process, with the libraries that the tasks import


def is_assembly(task: str) -> bool:
    """Whether it is Dask's task that puts a result together, such as `finalize-hlgfinalizecompute`."""
    return task.startswith("finalize")


def task_title(task: str, quote: str = "`") -> str:
    return "putting the result together" if is_assembly(task) else f"{quote}{task}{quote}"
