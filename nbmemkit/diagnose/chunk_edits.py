"""Edits that give the user's data other chunks, and leave its values as they are."""

import ast
import dataclasses
import json
import math
import re
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..forecast import changes
from ..model.chunks import Stored, amplification, choose, open_files_cost, smallest_copy_budget, target_size
from ..model.code import root_name
from ..model.computation import Step, Work
from ..usercode.script import Edit, Script, Site, calls, causing, script_of
from .operations import (
    ALONG_A_DIMENSION,
    DEPEND_ON_CHUNKS,
    GROUPERS,
    MAKERS,
    OPENERS,
    RANDOM,
    RECHUNKERS,
    call_behind,
    made_whole,
    start_of_rechunk,
)

_MOST_CHUNKS = 200_000
TOLERABLE_REREADS = 6


def dims_of(work: Work, step: Step) -> Sequence[Any]:
    return (work.computation.labelled and step.dims) or range(len(step.shape))


def chunks_text(dims: Sequence[Any], lengths: Mapping[Any, int]) -> str:
    return (
        repr(tuple(lengths[dim] for dim in dims))
        if isinstance(dims, range)
        else json.dumps(lengths, ensure_ascii=False)
    )


def good_size(work: Work, step: Step) -> int:
    return target_size(work.capacity.task_memory, step.nbytes, work.capacity.threads * work.capacity.workers)


def good_chunks(
    work: Work, step: Step, whole: Collection[Any] = (), size: int | None = None
) -> dict[Any, int]:
    dims = dims_of(work, step)
    stored = dict(zip(dims, step.stored, strict=True)) if step.stored else None
    variable = Stored("", dict(zip(dims, step.shape, strict=True)), step.itemsize, stored, True)
    return choose([variable], size or good_size(work, step), whole)[""]


def smaller_chunks(work: Work, large: Iterable[Step], worst: int) -> list[Edit]:
    """For the steps at which chunks first get too large. `worst` is the largest chunk that comes of them."""
    edits = []
    for step in {
        (step.variable, step.is_read): step for step in sorted(large, key=lambda step: step.chunk_bytes)
    }.values():
        grown = (
            one
            for one in step.ancestors()
            if one.is_rechunk and one.chunk_bytes > 2 * start_of_rechunk(one).chunk_bytes
        )
        if rechunk := next(grown, None):
            found = other_layout(work, rechunk, max(worst / rechunk.chunk_bytes, 1))
        else:
            found = _at_the_sources(work, step, worst)
        if not found:
            return []
        edits += found
    return edits


def _is_safe(script: Script) -> bool:
    """Whether the values cannot depend on the chunks. Random numbers do, which shows once they have a seed."""
    seeds = [
        call
        for call in calls(script.lines, {"default_rng", "RandomState", "seed"})
        if call.node.args or call.node.keywords
    ]
    drawn = [call for call in calls(script.relevant, RANDOM) if call.keyword("chunks")]
    return not (calls(script.relevant, DEPEND_ON_CHUNKS) or (seeds and drawn))


def _at_the_sources(work: Work, step: Step, worst: int) -> list[Edit]:
    """Cuts each large source as much as the worst chunk must shrink, along dimensions that nothing needs whole."""
    script, edits = script_of(work), []
    needed = {word for call in calls(script.relevant, ALONG_A_DIMENSION) for word in call.words()}
    grouped = {word for call in calls(script.relevant, {"groupby", "resample"}) for word in call.words()}
    sources = [one for one in step.ancestors() if one.is_source]
    largest = max((one.chunk_bytes for one in sources), default=0)
    for source in {
        one.variable: one
        for one in sorted(sources, key=lambda one: (bool(one.dims), one.chunk_bytes))
        if 8 * one.chunk_bytes >= largest
    }.values():
        share = good_size(work, step) / worst
        if not work.computation.labelled:  # in an outer product, each source makes only some of the axes
            share **= min(len(source.shape) / max(len(step.shape), 1), 1)
        lengths = _cut(work, source, needed | grouped, share) or _cut(work, source, needed, share)
        edits += reopened(work, source, lengths)
    return edits if _is_safe(script) else []


def _cut(work: Work, source: Step, keep: Collection[Any], share: float) -> dict[Any, int] | None:
    """A chunk of about `share` of the present one. Stored chunks are split only if there is no other way."""
    dims, size = dims_of(work, source), max(int(source.chunk_bytes * share), 1)
    chunk = Step("", source.chunk, source.chunk, source.itemsize, dims=source.dims, stored=source.stored)
    for step in (chunk, dataclasses.replace(chunk, stored=None)):
        lengths = good_chunks(work, step, [dim for dim in dims if dim in keep], size)
        if math.prod(lengths.values()) * source.itemsize <= 2 * size:
            return lengths if source.nbytes / size < _MOST_CHUNKS else None
    return None


def reopened(work: Work, source: Step, lengths: Mapping[Any, int] | None) -> list[Edit]:
    """Gives `chunks=` to the calls that open or make a source."""
    unsplittable = source.stored_bytes > 2 * work.chunk_limit
    if lengths is None or unsplittable:
        return []
    return causing(
        changes.rechunked(work, source, _in_order(work, source, lengths)), _with_chunks(work, source, lengths)
    )


def _in_order(work: Work, step: Step, lengths: Mapping[Any, int]) -> list[int]:
    return [lengths.get(dim, size) for dim, size in zip(dims_of(work, step), step.shape, strict=True)]


def _with_chunks(work: Work, source: Step, lengths: Mapping[Any, int]) -> list[Edit]:
    dims, lines = dims_of(work, source), script_of(work).behind(source.variable)
    openers = [] if isinstance(dims, range) else calls(lines, OPENERS)
    makers = [
        call for call in calls(lines, MAKERS) if call.keyword("chunks") or call.name.startswith("from_")
    ]
    if openers and (source.is_read or not makers):
        sizes = dict(zip(dims, source.shape, strict=True))
        explicit = source.stored or any(call.keyword("chunks") for call in openers)
        named = {
            dim: -1 if n >= sizes[dim] else n for dim, n in lengths.items() if explicit or n < sizes[dim]
        }
        return [edit for call in openers for edit in call.with_keyword("chunks", chunks_text(dims, named))]
    if len(makers) != 1:
        return []
    maker, chunks = makers[0], repr(tuple(lengths[dim] for dim in dims))
    if maker.name == "from_array" and len(maker.node.args) > 1:
        return [maker.at(maker.node.args[1]).replaced(chunks)]
    return maker.with_keyword("chunks", chunks)


def at_opening(work: Work, read: Step, rechunk: Step) -> list[Edit]:
    """The chunks that the user set afterwards, if they will do, where the data is opened."""
    call, dims = call_behind(script_of(work), rechunk), dims_of(work, read)
    later = dict(zip(dims_of(work, rechunk), rechunk.chunk, strict=True))
    lengths = {
        dim: min(later.get(dim, n), n) if call and dim in call.words() else n
        for dim, n in zip(dims, read.chunk, strict=True)
    }
    suits = amplification(read.shape, list(lengths.values()), read.stored) < 2
    if not suits or math.prod(lengths.values()) * read.itemsize > work.chunk_limit:
        lengths = good_chunks(work, read)
    return reopened(work, read, lengths)


def other_layout(work: Work, step: Step, growth: float = 1) -> list[Edit]:
    """For a rechunk whose chunks are too large or too entangled. Later steps make them `growth` times larger."""
    script, dims = script_of(work), dims_of(work, step)
    call, whole = call_behind(script, step), [dims[axis] for axis in made_whole(step)]
    needed = {word for one in calls(script.relevant, ALONG_A_DIMENSION) for word in one.words()}
    whole = [
        dim for dim in dims if dim in needed and step.chunk[dims.index(dim)] == step.shape[dims.index(dim)]
    ] or whole
    lengths = good_chunks(work, step, whole, int(good_size(work, step) / growth))
    if (
        call
        and call.name in RECHUNKERS
        and step.chunk_bytes <= min(math.prod(lengths.values()) * step.itemsize, work.chunk_limit)
        and step.chunks <= _MOST_CHUNKS
    ):
        lengths = dict(
            zip(dims, step.chunk, strict=True)
        )  # the user's own will do, and may be meant for a store
    size = math.prod(lengths.values()) * step.itemsize
    if (
        not (call and _is_safe(script))
        or size * growth > work.chunk_limit
        or step.nbytes / size > _MOST_CHUNKS
    ):
        return []
    chunks = chunks_text(dims, {dim: -1 if dim in whole else length for dim, length in lengths.items()})
    data = _data_of(call)
    if data is None:
        return []
    narrow = [] if not whole or step.nbytes < work.room / 3 else _in_columns(work, step, whole, lengths)
    if narrow is None:
        opening, closing, needs = _copy_call(script, chunks)
        start, end = call.span if call.name in RECHUNKERS else data.span
        ending = (
            call.method_replaced(closing) if call.name in RECHUNKERS else Edit(call.place, end, end, closing)
        )
        return _copying(
            work,
            step,
            start_of_rechunk(step),
            lengths,
            [Edit(call.place, start, start, opening, needs), ending],
        )
    method = f".{'chunk' if work.computation.labelled else 'rechunk'}({chunks})"
    own = [call.method_replaced(method)] if call.name in RECHUNKERS else data.followed_by(method)
    return [*narrow, *causing(changes.rechunked(work, step, _in_order(work, step, lengths)), own)]


def _copying(work: Work, step: Step, data: Step, lengths: Mapping[Any, int], edits: list[Edit]) -> list[Edit]:
    """`edits` read `step` from a copy of `data`. `mk.rechunk` needs room for that, if need be by smaller reads."""

    def fits(source: int) -> bool:
        return (
            smallest_copy_budget(source, math.prod(lengths.values()) * step.itemsize) + files
            <= work.capacity.task_memory
        )

    made = [one for one in data.ancestors() if one.is_made or one is data]
    files = open_files_cost(int(sum(one.stands_for for one in made if one.is_read)))
    edits = causing(changes.copied(work, step, _in_order(work, step, lengths)), edits)
    if fits(max(one.chunk_bytes for one in made)):
        return edits
    sources = {one.variable: one for one in made if one.is_source and not fits(one.chunk_bytes)}.values()
    smaller = [edit for one in sources for edit in reopened(work, one, good_chunks(work, one))]
    return [*smaller, *edits] if smaller and fits(2 * good_size(work, data)) else []


def _data_of(call: Site) -> Site | None:
    """What an operation works on: the owner of its method, or of the `groupby` before that."""
    if call.name == "apply_ufunc":
        return call.at(call.node.args[1]) if len(call.node.args) == 2 else None
    data = call.owner
    while data and isinstance(data.node, ast.Call) and data.name in GROUPERS:
        data = data.owner
    return None if data and data.text in ("np", "numpy", "da", "dask.array", "xr", "xarray") else data


def _copy_call(script: Script, chunks: str) -> tuple[str, str, str]:
    """(the text before the data, the text after it, the import), for files that cannot be read in the new layout."""
    module, needs = script.module("nbmemkit", "mk")
    digest = zlib.crc32(ascii(script.passages).encode())  # a name that none of the user's own stores has
    return f"{module}.rechunk(", f', {chunks}, "rechunked-{digest:08x}.zarr", overwrite=True)', needs


def _in_columns(work: Work, step: Step, whole: list[Any], lengths: Mapping[Any, int]) -> list[Edit] | None:
    """Opens the sources already cut across, so that joining along `whole` takes only a narrow column at a time."""
    edits = []
    sources = (one for one in step.ancestors() if one.is_source and len(one.shape) >= len(step.shape) - 1)
    for source in {one.variable: one for one in sorted(sources, key=lambda one: bool(one.dims))}.values():
        dims = dims_of(work, source)
        cut = {
            dim: size if dim in whole else min(lengths.get(dim, size), size)
            for dim, size in zip(dims, source.shape, strict=True)
        }
        rereads = amplification(source.shape, list(cut.values()), source.stored)
        found = (
            reopened(work, source, cut)
            if {*lengths} <= {*dims, *whole} and rereads <= TOLERABLE_REREADS
            else []
        )
        if not found:
            return None
        edits += found
    return edits or None


def groups_in_one_chunk(work: Work, data: Step) -> list[Edit]:
    """Each place then gets its climatology and its anomaly by itself.

    Computing the climatology first does not help: xarray spreads it over every time step, and those copies pile up.
    """
    script = script_of(work)
    groupings = [
        call for call in calls(script.relevant, {"groupby", "groupby_bins", "resample"}) if call.owner
    ]
    whole = [dim for dim in data.dims if any(dim in call.words() for call in groupings)]
    owner = groupings[0].owner if whole else None
    lengths = good_chunks(work, dataclasses.replace(data, stored=None), whole)
    if not (owner and _is_safe(script)) or math.prod(lengths.values()) * data.itemsize > work.chunk_limit:
        return []
    later = [line for line in script.after(owner) if line in script.relevant]
    uses = [one for line in later for one in line.nodes(type(owner.node)) if one.text == owner.text]
    if any(root_name(owner.node) in line.names.binds for line in later[:-1]):
        return []
    if narrow := _in_columns(work, data, whole, lengths):
        method = f".chunk({chunks_text(whole, dict.fromkeys(whole, -1))})"
        return _unforeseen([*narrow, *(edit for use in uses for edit in use.followed_by(method))])
    chunks = chunks_text(data.dims, {dim: -1 if dim in whole else length for dim, length in lengths.items()})
    opening, closing, needs = _copy_call(script, chunks)
    name = "_".join([re.findall(r"\w+", data.variable or "data")[-1], "by", re.sub(r"\W", "_", whole[0])])
    if len(uses) == 1:
        return _unforeseen(
            _copying(work, data, data, lengths, [owner.replaced(f"{opening}{owner.text}{closing}", needs)])
        )
    copy = owner.preceded_by(f"{name} = {opening}{owner.text}{closing}", needs)
    edits = [copy, *(use.replaced(name) for use in uses)]
    return [] if script.is_taken(name) else _unforeseen(_copying(work, data, data, lengths, edits))


def _unforeseen(edits: list[Edit]) -> list[Edit]:
    """xarray builds quite another graph for a grouping once its chunks change, so no forecast can follow these."""
    return [edit._replace(change=None) for edit in edits]


def larger_chunks(work: Work, step: Step) -> list[Edit]:
    script = script_of(work)
    rechunk = next(
        (one for one in step.ancestors() if one.is_rechunk and one.chunks > 2 * start_of_rechunk(one).chunks),
        None,
    )
    if not _is_safe(script):
        return []
    if rechunk:
        call, dims = call_behind(script, rechunk), dims_of(work, rechunk)
        chunks = chunks_text(dims, good_chunks(work, rechunk, [dims[axis] for axis in made_whole(rechunk)]))
        return (
            [call.method_replaced(f".{call.name}({chunks})")]
            if call and call.name in RECHUNKERS and call.owner
            else []
        )
    source = max((one for one in step.ancestors() if one.is_source), key=lambda one: one.chunks, default=step)
    return (
        reopened(work, source, good_chunks(work, source))
        if source.is_source and 10 * source.chunks > step.chunks
        else []
    )
