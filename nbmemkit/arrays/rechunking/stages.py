"""Plans the copy of one array as a chain of grids. Pure arithmetic.

Each task holds one block of its grid. It gathers the block from the files of the grid before, and writes it
as one file, in the pieces that the next grid will ask for; the last grid's blocks go to the target instead.
"""

import itertools
import math
from collections.abc import Sequence

from ...model.chunks import COPY_OVERHEAD, writing_cost
from ...model.units import MiB

Shape = tuple[int, ...]
Grid = tuple[tuple[int, ...], ...]  # the edges along each dimension, from 0 to its size

_LARGEST_BLOCK = 64 * MiB  # larger ones gain little, and leave threads idle
_MOST_STAGES = 5


def regular(shape: Shape, block: Shape) -> Grid:
    return tuple((*range(0, size, length), size) for size, length in zip(shape, block, strict=True))


def from_chunks(chunks: Sequence[Sequence[int]]) -> Grid:
    return tuple(tuple(itertools.accumulate(lengths, initial=0)) for lengths in chunks)


def plan(source: Grid, target: Shape, itemsize: int, budget: int, piece_cost: int) -> list[Grid]:
    """The grids from the source's to the last. `piece_cost` is a read's latency, in bytes' worth of time."""
    shape = tuple(edges[-1] for edges in source)
    if all(edge % length == 0 for edges, length in zip(source, target, strict=True) for edge in edges[:-1]):
        return [source]  # no target chunk spans two source chunks
    start = tuple(max(b - a for a, b in itertools.pairwise(edges)) for edges in source)
    spare = budget - COPY_OVERHEAD
    room = min(spare - writing_cost(math.prod(target) * itemsize), spare // 2, _LARGEST_BLOCK) // itemsize
    last = _enlarge(target, start, shape, room)
    chains = (
        [
            source,
            *(regular(shape, _between(start, last, step / steps, shape, room)) for step in range(1, steps)),
            regular(shape, last),
        ]
        for steps in range(1, _MOST_STAGES)
    )
    nbytes = math.prod(shape) * itemsize
    return min(
        chains,
        key=lambda chain: sum(nbytes + piece_cost * _pieces(*pair) for pair in itertools.pairwise(chain)),
    )


def _enlarge(block: Shape, towards: Shape, shape: Shape, room: int) -> Shape:
    """Whole multiples of `block`, up to `room` items: first to cover `towards`, then to cover all."""
    lengths = list(block)
    for goal in (towards, shape):
        for axis in reversed(range(len(block))):
            most = room // (math.prod(lengths) // lengths[axis]) // block[axis]
            multiple = min(most, math.ceil(goal[axis] / block[axis]))
            lengths[axis] = max(lengths[axis], min(multiple * block[axis], shape[axis]))
    return tuple(lengths)


def _between(start: Shape, end: Shape, fraction: float, shape: Shape, room: int) -> Shape:
    """A block that is `fraction` of the way from one shape to the other, and of `room` items at most."""
    lengths = [max(int(a ** (1 - fraction) * b**fraction), 1) for a, b in zip(start, end, strict=True)]
    while math.prod(lengths) > max(room, 1):
        axis = lengths.index(max(lengths))
        lengths[axis] = (lengths[axis] + 1) // 2
    return _enlarge(tuple(lengths), end, shape, room)


def _pieces(before: Grid, after: Grid) -> int:
    return math.prod(len({*a, *b}) - 1 for a, b in zip(before, after, strict=True))
