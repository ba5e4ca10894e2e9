"""Puts a chunk plan's reasons and refusals into words."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..model.capacity import CHUNKS_PER_TASK, COPIES
from ..model.chunk_plan import rechunk_call, shape_text
from ..model.chunks import LARGEST_CHUNK, Lengths, Stored
from ..model.errors import InputError
from ..model.units import format_size


def explain(
    main: Stored, lengths: Lengths, target: int, task_memory: int, whole: Sequence[str]
) -> Iterator[str]:
    if main.bytes_in(lengths) == main.nbytes and main.nbytes <= target:
        yield "The data is small enough to need no cutting."
        return
    if target < min(task_memory // CHUNKS_PER_TASK, LARGEST_CHUNK):
        yield "The chunks are smaller than memory allows, so that every thread has several."
    if whole:
        yield f"Each chunk holds all of {' and '.join(whole)}, as asked."
    unit = main.unit(target, whole)
    if main.stored is None:
        yield f"{main.name} is stored in one piece, so the chunks follow its order on disk."
    elif unit != main.stored:
        yield f"{main.name} is stored uncompressed, so its large stored chunks can be read in parts."
    elif main.bytes_in(lengths) > main.bytes_in(unit):
        yield "Each chunk is made of whole stored chunks, so none of those is read twice."
    else:
        yield "Each chunk is one stored chunk, so each is read once."


def repeated(variables: Sequence[Stored], first: Any) -> Iterator[str]:
    """`first` is the first of several files."""
    along = {
        dim for variable in variables for dim, size in variable.sizes.items() if size != first.sizes.get(dim)
    }
    static = [
        variable.name
        for variable in variables
        if variable.name in first.data_vars and not along & {*variable.sizes}
    ]
    if along and static:
        yield f"xarray repeats {', '.join(static)} along {', '.join(sorted(along))}, unless `data_vars='minimal'`."


def require_whole_fits(variable: Stored, lengths: Lengths, task_memory: int, whole: Sequence[str]) -> None:
    size = variable.bytes_in(lengths)
    dims = [dim for dim in whole if dim in variable.sizes]
    if dims and size > task_memory // COPIES and size > variable.bytes_in(variable.unit(0)):
        stored = (
            f"is stored in chunks of ({shape_text(variable.stored)})" if variable.stored else "is very large"
        )
        raise InputError(
            f"whole={list(whole)!r} does not fit: {variable.name} {stored}, so a chunk with all of "
            f"{' and '.join(dims)} takes {format_size(size)}, and a task has {format_size(task_memory)} for "
            f"{COPIES} of them. Open it without whole= and copy it once: "
            f"{rechunk_call(dict.fromkeys(dims, -1))}"
        )
