"""Chunks that do not suit the memory at hand."""

from collections.abc import Iterator

from ...model.capacity import COPIES
from ...model.chunk_plan import ChunkPlan, rechunk_call
from ...model.chunks import LARGEST_CHUNK, amplification
from ...model.computation import Step, Work
from ...model.units import MiB, capitalised, format_size, size_argument
from ...usercode.script import Script, calls, script_of
from ..chunk_edits import (
    at_opening,
    dims_of,
    good_chunks,
    larger_chunks,
    other_layout,
    reopened,
    smaller_chunks,
)
from ..fixes import cluster_edits, roomier_workers
from ..operations import OPENERS, call_behind, end_of_rechunk, entangling_rechunks, label, made_whole
from ..problem import Problem, advice
from ..replacement import fix_from

MANY_CHUNKS = 50_000
_AMPLIFIED = 4
_WORTH_A_WARNING = 256 * MiB


def late_chunking(work: Work) -> Iterator[Problem]:
    late = [
        (step, end_of_rechunk(user))
        for step in work.steps
        if step.is_read and step.chunk_bytes > min(work.chunk_limit, LARGEST_CHUNK)
        for user in _after_selecting(step)
        if user.is_rechunk and 2 * end_of_rechunk(user).chunk_bytes <= step.chunk_bytes
    ]
    if not late:
        return
    read, rechunk = max(late, key=lambda pair: (pair[0].chunk_bytes, bool(pair[0].dims)))
    if read.stored_bytes >= read.chunk_bytes:
        return  # no way of opening it reads less
    yield Problem(
        "warning" if read.chunk_bytes > work.chunk_limit else "info",
        f"The chunks of {label(rechunk)} seem to take {format_size(rechunk.chunk_bytes)} each, but they were set "
        f"after opening{_by(work, rechunk)}. So each task first reads {format_size(read.chunk_bytes)} in one "
        f"piece, and only then cuts it up. A task can safely use only "
        f"{format_size(work.capacity.task_memory)}, since {work.capacity}.",
        {"read": read.chunk_bytes, "chunk": rechunk.chunk_bytes, "task_memory": work.capacity.task_memory},
        _better_call(work, read),
        edits=at_opening(work, read, rechunk),
    )


def _after_selecting(read: Step) -> list[Step]:
    """What uses a read once its files are joined, and some of it is selected."""
    users = read.after_joining()
    return [
        *users,
        *(later for user in users if user.name == "getitem" and read.is_made for later in user.users),
    ]


def _by(work: Work, step: Step) -> str:
    call = call_behind(script_of(work), step)
    return f", by {script_of(work).quote(call)}" if call else ""


def chunk_too_large(work: Work) -> Iterator[Problem]:
    def fits(step: Step) -> bool:
        """A widened or overlapped chunk on the way is already one of the copies that were allowed for."""
        derived = step.inputs and not step.is_rechunk
        return (
            step.persisted or step.chunk_bytes <= work.chunk_limit * (2 if derived else 1) or not step.is_made
        )

    large = {
        step: None
        for step in work.steps
        if not fits(step) and (not step.is_rechunk or end_of_rechunk(step) is step)
    }
    first = [step for step in large if not any(other in large for other in step.inputs)]  # the ones to mend
    size = max((step.chunk_bytes for step in large), default=0)
    if not first or any(late.evidence["read"] == size for late in late_chunking(work)):
        return
    first = (
        [step for step in first if not any(other in large for other in list(step.ancestors())[1:])]
        if len(first) < 50
        else first
    )
    step = max(first, key=lambda step: (step.chunk_bytes, step.is_read, bool(step.dims)))
    edits = smaller_chunks(work, first, size)
    unsplittable = step.stored_bytes >= step.chunk_bytes
    yield Problem(
        "error" if size > work.capacity.usable else "warning",
        f"{_why_large(work, step, size)} A task needs room for about {COPIES} chunks, but only "
        f"{format_size(work.capacity.task_memory)} is free for it, since {work.capacity}.",
        {"chunk": size, "task_memory": work.capacity.task_memory},
        _better_call(work, step),
        edits=edits or (roomier_workers(work, COPIES * size) if unsplittable else []),
    )


def _why_large(work: Work, step: Step, size: int) -> str:
    script, dims = script_of(work), dims_of(work, step)
    call = call_behind(script, step)
    line = script.binding(step.variable) or script.call
    made = (
        script.quote(call)
        if call
        else f"the step `{step.name}`" + (f" in {script.where(line)}" if line else "")
    )
    later = f" Later steps make that {format_size(size)}." if size > 1.5 * step.chunk_bytes else ""
    each = format_size(step.chunk_bytes if later else size)
    if step.is_rechunk and (whole := made_whole(step)):
        along = " and ".join(
            f"axis {dims[axis]}" if isinstance(dims, range) else f"`{dims[axis]}`" for axis in whole
        )
        return f"All of {along} is put into one chunk by {made}, so each chunk takes {each}.{later}"
    if step.is_read:
        why = (
            "a whole file's variable"
            if step.chunks == 1
            else "as it is stored"
            if step.stored == step.chunk
            else "as it is read"
        )
        return f"Each chunk of {label(step)} takes {each}, {why}{f', from {made}' if call else ''}.{later}"
    return f"From {made} on, each chunk{f' of {label(step)}' if step.variable else ''} takes {each}.{later}"


def all_to_all(work: Work) -> Iterator[Problem]:
    for source, end, entangled in entangling_rechunks(work.steps):
        if entangled > work.room:
            chunks, call = (
                dict(zip(dims_of(work, end), end.chunk, strict=True)),
                call_behind(script_of(work), end),
            )
            whole = [f"`{end.dims[axis]}`" for axis in made_whole(end) if end.dims]
            yield Problem(
                "warning",
                f"{capitalised(script_of(work).quote(call)) if call else 'A step'} cuts {label(source)} into "
                f"chunks of another shape{f', with all of {whole[0]} in each chunk' if whole else ''}. Each new "
                f"chunk needs a piece of many old ones, so {format_size(entangled)} must be in memory together, "
                f"or be moved to disk. There is room for only {format_size(work.room)}.",
                {"entangled": entangled, "room": work.room},
                advice(
                    "In place of .chunk(), copy the data once to a store that has those chunks:",
                    rechunk_call(chunks, source.variable or "..."),
                ),
                edits=other_layout(work, end),
            )
            return


def read_amplification(work: Work) -> Iterator[Problem]:
    reads = [step for step in work.steps if step.is_read and step.chunks > 1]
    if step := max(reads, key=lambda step: (step.nbytes, bool(step.stored)), default=None):
        factor = amplification(step.shape, step.chunk, step.stored)
        if factor >= _AMPLIFIED and factor * (used := sum(read.nbytes for read in reads)) > _WORTH_A_WARNING:
            yield Problem(
                "warning",
                "The file stores its data in chunks of another shape than yours, and a stored chunk can only be "
                f"read whole. So {format_size(factor * used)} would be read to get the {format_size(used)} that "
                "you use. If you need this shape, copy the data once with `mk.rechunk`.",
                {"factor": factor, "used": used},
                _better_call(work, step),
                edits=reopened(work, step, good_chunks(work, step)),
            )


def too_many_chunks(work: Work) -> Iterator[Problem]:
    if work.computation.verb == "open":
        yield from _too_many_to_open(work)
        return
    small = [
        step
        for step in work.steps
        if step.shape and step.is_made and 40 * step.chunk_bytes < min(work.chunk_limit, 2**27)
    ]
    sources = [step for step in small if step.is_source]
    at_source = int(sum(step.chunks * step.stands_for for step in sources))
    most = max(small, key=lambda step: step.chunks, default=None)
    number = max(at_source, most.chunks if most else 0)
    if most and number >= MANY_CHUNKS:
        step = max(sources, key=lambda step: step.chunks) if 2 * at_source > number else most
        yield Problem(
            "warning",
            f"There are {number:,} chunks of only {format_size(step.chunk_bytes)} in {label(step)}. The "
            "scheduler, which hands out Dask's work, needs time and memory for every chunk in every step.",
            {"chunks": number, "chunk": step.chunk_bytes},
            _better_call(work, step),
            edits=larger_chunks(work, step),
        )


def _too_many_to_open(work: Work) -> Iterator[Problem]:
    script, step = script_of(work), work.steps[0]
    call = script.call or next(reversed(calls(script.relevant, OPENERS)), None)
    opens = call and call.name in OPENERS
    if step.chunks >= MANY_CHUNKS:
        yield Problem(
            "warning",
            f"{capitalised(script.quote(call)) if call else 'The code'} cuts a variable of "
            f"{format_size(step.nbytes)} into {step.chunks:,} chunks. Dask keeps a note of each, for every "
            "variable, before any data is read. Select what you need first, and call `.chunk()` on that.",
            {"chunks": step.chunks, "chunk": step.chunk_bytes},
            advice("Open the data with chunks=None, select what you need, and only then call .chunk()."),
            edits=call.with_keyword("chunks", "None") if call and opens else [],
            sure=bool(calls(script.after(call), {"sel", "isel"})) if call else False,
        )


def given_too_large(plan: ChunkPlan) -> Iterator[Problem]:
    for variable in plan._variables:
        if (size := variable.bytes_in(plan._lengths[variable.name])) <= plan.task_memory // COPIES:
            continue
        if plan._given:
            cause, fix = "The chunks that you gave", advice("Give smaller chunks, or leave chunks= out.")
        else:
            cause = "The file's own chunks cannot be read in parts. They"
            script, memory = Script(plan._code), size_argument(2 * COPIES * size)
            own = fix_from(
                script, cluster_edits(script, memory, 1), "Start the cluster like this:", sure=False
            )
            fix = own or advice("Start a cluster with:", f'threads=1, memory="{memory}"')
        summary = (
            f"{cause} take {format_size(size)} each in {variable.name}. A task needs room for about four chunks, "
            f"but only {format_size(plan.task_memory)} is free for it."
        )
        yield Problem("warning", summary, {"chunk": size, "task_memory": plan.task_memory}, fix)
        return


def _better_call(work: Work, step: Step) -> str:
    dims = dims_of(work, step)
    chunks = good_chunks(work, step, [dims[axis] for axis in made_whole(step)] if step.is_rechunk else ())
    if work.computation.labelled and step.is_read:
        return advice("Add this to the call that opens the data:", f"chunks={chunks!r}")
    shown = tuple(chunks.values()) if isinstance(dims, range) else chunks
    return advice(
        f"Where the inputs of `{step.variable or step.name}` are opened or made, give:", f"chunks={shown!r}"
    )
