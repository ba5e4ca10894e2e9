"""The results that must wait in memory, from the shapes of the steps alone. For graphs too large to play through."""

import graphlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model.computation import P2P, Step, end_of_rechunk
from ..model.forecast import Range
from .working import is_partial, result_size

_MOST_FORKS = 12
_NARROWER = 4
_MOST_JOINS = 40
_ENTANGLED = 4  # chunks
_BRANCHES = 4  # of a reduction's tree


def waiting(steps: Sequence[Step]) -> Range:
    """On all the workers together, beside the inputs of the tasks that run."""
    most = Range()
    for one in (*_at_forks(steps), *_at_rechunks(steps), *_in_products(steps)):
        most = most.at_least(one)
    return most


def passing(steps: Sequence[Step]) -> Range:
    """For each thread: partial results on their way up a tree, and chunks that several steps use."""
    trees = [
        result_size(step) * min(step.chunks, _BRANCHES * math.log(step.chunks + 1, _BRANCHES))
        for step in steps
        if is_partial(step) and step.users and step.users[0].chunks < step.chunks
    ]
    shared = [
        result_size(step) * min(step.chunks, 3)
        for step in steps
        if len(step.users) > 1
        or any(user.is_rechunk or user.name.startswith("overlap") for user in step.users)
    ]
    return Range(0, 1, 3).times(max(trees, default=0) + max(shared, default=0))


def _at_forks(steps: Sequence[Step]) -> Iterator[Range]:
    """Data that reaches a step both directly and through a step of few chunks waits for one of those to be done."""
    forks = [
        step
        for step in steps
        if len(step.users) > 1 and step.chunks > 1 and not step.persisted and result_size(step)
    ]
    in_order = (
        list(graphlib.TopologicalSorter({step: step.inputs for step in steps}).static_order())
        if forks
        else []
    )
    for fork in sorted(forks, key=lambda step: -step.nbytes * step.stands_for)[:_MOST_FORKS]:
        # The fewest chunks on the way to each step: by its narrowest way, and by its widest.
        ways = {fork: (fork.chunks, fork.chunks)}
        for step in in_order:
            if known := [ways[other] for other in step.inputs if other in ways]:
                narrow, wide = min(way[0] for way in known), max(way[1] for way in known)
                ways[step] = min(narrow, step.chunks), min(wide, step.chunks)
                if wide >= _NARROWER * narrow and step.chunks >= wide / _NARROWER and not step.joins_arrays:
                    size = fork.nbytes / max(narrow, 1)
                    yield Range(size if narrow == 1 else size / 2, size, min(4 * size, fork.nbytes))


def _at_rechunks(steps: Sequence[Step]) -> Iterator[Range]:
    """A new chunk needs a piece of each old one that it touches, and the other pieces of those wait."""
    for _, end, size in entangling_rechunks(steps):
        if end.name != P2P:
            yield Range(0.7 * size, size, min(2 * size, 1.3 * end.nbytes))


def _in_products(steps: Sequence[Step]) -> Iterator[Range]:
    """Where each chunk of one operand meets many of another's, one of the two stays in memory."""
    for step in steps:
        reused = [one.nbytes for one in step.inputs if 2 * one.chunks <= step.chunks and not one.is_view]
        if reused and len(step.inputs) > 1 and not step.joins_arrays:
            yield Range(0, min(reused) if reused[1:] else reused[0] / 2, sum(reused))


def entangling_rechunks(steps: Iterable[Step]) -> Iterator[tuple[Step, Step, int]]:
    """(its input, its last step, the bytes that must be in memory together), where that is several chunks."""
    for first in steps:
        if first.is_rechunk and len(first.inputs) == 1 and not (source := first.inputs[0]).is_rechunk:
            end = end_of_rechunk(first)
            size = math.prod(map(max, source.chunk, end.chunk)) * end.itemsize
            if size >= _ENTANGLED * max(source.chunk_bytes, end.chunk_bytes):
                yield source, end, size


class Wait(NamedTuple):
    """`join` needs both `data` and a `reduction` of it. The steps `between` lead from the reduction to the join."""

    data: Step
    reduction: Step
    between: list[Step]
    join: Step

    @property
    def is_grouped(self) -> bool:
        return self.reduction.name.startswith("groupby") or any(
            one.joins_arrays for one in self.reduction.users
        )

    @property
    def named(self) -> Step | None:
        """The reduction as a variable of the user's holds it."""
        return next((step for step in self.between if step.is_variable), None)


def waits_for_reductions(steps: Sequence[Step]) -> list[Wait]:
    joins = [step for step in steps if len(step.inputs) > 1 and not step.joins_arrays]
    return list(filter(None, map(_wait_at, joins[:_MOST_JOINS])))


def _wait_at(join: Step) -> Wait | None:
    for large, other in itertools.permutations(join.inputs[:4], 2):
        upstream = large.ancestors()
        between = [step for step in other.ancestors() if step not in upstream]
        reductions = (
            step for step in between if step.name.endswith("aggregate") or step.name.startswith("groupby")
        )
        if not (reduction := next((step for step in reductions if 2 * step.nbytes <= large.nbytes), None)):
            continue
        behind = reduction.ancestors()
        shared = [
            one for one in upstream if one in behind and not one.persisted and 8 * one.nbytes >= large.nbytes
        ]
        if shared:
            data = next((step for step in shared if step.is_variable), shared[0])
            leading = [step for step in reversed(between) if step is reduction or step not in behind]
            return Wait(data, reduction, leading, join)
    return None
