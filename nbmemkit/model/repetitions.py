"""What `find_leak` reads after each repetition."""

from typing import NamedTuple

from .account import Objects
from .code import Code


class Counts(NamedTuple):
    open_files: int
    threads: int
    clients: int
    clusters: int
    futures: int


class Reading(NamedTuple):
    sizes: dict[str, int]  # of the main process, "scheduler" and "workers"
    counts: Counts
    clusters_made: int


class Repetitions(NamedTuple):
    """`line` is (bytes, number, text) of the user's line that allocated most of what one repetition left."""

    readings: list[Reading]
    warm_up: int
    rounds: int
    before: Objects
    after: Objects
    line: tuple[int, int, str] | None
    clusters_left_open: int  # by all the repetitions, the warm-up included
    code: Code | None = None
