"""The chunks that would suit a step of some work."""

import dataclasses
import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..model.chunks import Stored, choose, target_size
from ..model.computation import Step, Work

MOST_CHUNKS = 200_000
Lengths = dict[Any, int]  # by the names of the dimensions, or else by the numbers of the axes


def dims_of(work: Work, step: Step) -> Sequence[Any]:
    return (work.computation.labelled and step.dims) or range(len(step.shape))


def chunks_text(work: Work, step: Step, lengths: Mapping[Any, int]) -> str:
    """As it is typed for `chunks=`."""
    dims = dims_of(work, step)
    if isinstance(dims, range):
        return repr(tuple(in_order(work, step, lengths)))
    sizes = dict(zip(dims, step.shape, strict=True))
    return json.dumps({dim: -1 if n >= sizes[dim] else n for dim, n in lengths.items()}, ensure_ascii=False)


def in_order(work: Work, step: Step, lengths: Mapping[Any, int]) -> list[int]:
    return [lengths.get(dim, size) for dim, size in zip(dims_of(work, step), step.shape, strict=True)]


def bytes_of(step: Step, lengths: Mapping[Any, int]) -> int:
    return math.prod(lengths.values()) * step.itemsize


def good_size(work: Work, step: Step) -> int:
    return target_size(work.capacity.task_memory, step.nbytes, work.capacity.threads * work.capacity.workers)


def good_chunks(work: Work, step: Step, whole: Collection[Any] = (), size: int | None = None) -> Lengths:
    dims = dims_of(work, step)
    stored = dict(zip(dims, step.stored, strict=True)) if step.stored else None
    variable = Stored("", dict(zip(dims, step.shape, strict=True)), step.itemsize, stored, True)
    return choose([variable], size or good_size(work, step), whole)[""]


def cut_down(work: Work, source: Step, keep: Collection[Any], share: float) -> Lengths | None:
    """A chunk of about `share` of the present one. Stored chunks are split only if there is no other way."""
    size = max(int(source.chunk_bytes * share), 1)
    chunk = Step("", source.chunk, source.chunk, source.itemsize, dims=source.dims, stored=source.stored)
    for step in (chunk, dataclasses.replace(chunk, stored=None)):
        lengths = good_chunks(work, step, [dim for dim in dims_of(work, source) if dim in keep], size)
        if bytes_of(source, lengths) <= 2 * size:
            return lengths if source.nbytes / size < MOST_CHUNKS else None
    return None
