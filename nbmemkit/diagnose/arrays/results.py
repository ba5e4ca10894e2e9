"""Data and results that are loaded, carried or kept whole."""

import itertools
from collections.abc import Iterator

from ...model.computation import Step, Work
from ...model.units import MiB, capitalised, format_size
from ...usercode.script import calls, script_of
from ..chunk_edits import groups_in_one_chunk
from ..operations import label
from ..problem import Problem, advice
from ..result_edits import (
    anomaly_by_block,
    computed_first,
    in_the_kernel,
    opened_in_chunks,
    scattered,
    unchunked_openers,
    without_loading,
    without_persisting,
)

NOTABLE = 64 * MiB
_OPEN_IN_CHUNKS = (
    "Open the data with mk.open_dataset in place of xarray's function, and keep your other arguments."
)
_MOST_JOINS = 40


def data_in_graph(work: Work) -> Iterator[Problem]:
    size = int(sum(step.embedded * step.stands_for for step in work.steps))
    if size < NOTABLE:
        return
    step = max(work.steps, key=lambda step: step.embedded * step.stands_for)
    travels = (
        ". From there it is copied to the scheduler, and on to the workers" if work.capacity.clustered else ""
    )
    if not step.shape:
        summary = (
            f"The arguments of `{step.name}` put {format_size(size)} inside the graph, which is Dask's list of "
            f"tasks{travels}."
        )
        fix, edits = (
            advice("Let each task read its own data, or send an array ahead with client.scatter."),
            scattered(work, step.name),
        )
    else:
        summary = (
            f"{format_size(size)} of {label(step)} is already loaded, and sits inside the graph, which is Dask's "
            f"list of tasks{travels}. That happens when arithmetic, `concat` or `.values` comes before "
            "`.chunk()`, and with `from_array`."
        )
        fix = advice(
            _OPEN_IN_CHUNKS
            if work.computation.labelled
            else "Let the tasks read or make the data, as da.from_zarr does."
        )
        loads = calls(script_of(work).behind(step.variable), {"load", "compute"})
        edits = [] if loads and loads != [script_of(work).call] else opened_in_chunks(work, step.variable)
        edits = edits or in_the_kernel(work, size)
    harmful = work.capacity.clustered or size > work.own_limit / 10
    yield Problem("warning" if harmful else "info", summary, {"embedded": size}, fix, edits=edits)


def not_lazy(work: Work) -> Iterator[Problem]:
    computation, script = work.computation, script_of(work)
    size, name = computation.unchunked, computation.name
    if size >= NOTABLE or (size and not computation.result):
        harmful = (
            work.incident or size > work.own_limit / 4 or (work.capacity.clustered and size > 4 * NOTABLE)
        )
        state = (
            "is already in the kernel's memory"
            if computation.loaded
            else "is loaded whole when it is first used"
        )
        openers = unchunked_openers(script, name)
        why = f" It was opened by {script.quote(openers[-1])}, without `chunks=`." if openers else ""
        yield Problem(
            "warning" if harmful else "info",
            f"{'The data' if name in ('', '...') else f'`{name}`'} ({format_size(size)}) has no Dask chunks and "
            f"{state}. The kernel has {format_size(work.own_limit)}.{why}",
            {"size": size, "limit": work.own_limit},
            advice(_OPEN_IN_CHUNKS),
            edits=opened_in_chunks(work, name),
        )


def result_too_large(work: Work) -> Iterator[Problem]:
    """The pieces and the whole exist together for a moment, on one worker and then in the kernel."""
    computation, incident, script = work.computation, work.incident, script_of(work)
    size, capacity = computation.result or 0, work.capacity
    on_worker = (
        capacity.clustered
        and not capacity.assumed
        and size > (capacity.memory / 5 if incident and incident.assembling else 0.45 * capacity.memory)
    )
    in_kernel = size > work.own_limit / 2 or bool(
        incident and incident.in_kernel and size > incident.rise / 3 > NOTABLE
    )
    if incident:
        on_worker, in_kernel = on_worker and not incident.in_kernel, in_kernel and incident.in_kernel
    if computation.verb not in ("check", "compute") or not (on_worker or in_kernel):
        return
    limit, where = (work.own_limit, "the kernel") if in_kernel else (capacity.memory, "one worker")
    if incident:
        asked = capitalised(script.quote(script.call)) if script.call else "The code"
        summary = f"{asked} asks for the whole result, {format_size(size)}, whatever the chunks. It is put together in"
    else:
        summary = f"`.compute()`, `.values` or a plot would bring {format_size(size)} into"
    plain = ("concatenate", "getitem", "rechunk")
    only_opened = all(step.is_read or not step.inputs or step.name.startswith(plain) for step in work.steps)
    data = script.call.owner.text if script.call and script.call.owner and incident else computation.name
    yield Problem(
        "info" if only_opened and not incident else "warning",
        f"{summary} {where}, which has {format_size(limit)}. For a moment, the pieces and the whole are both in "
        "memory. Reduce the result first, or write it to a file.",
        {"size": size, "limit": limit},
        advice(
            "To write it to a new store instead, piece by piece:",
            f'mk.to_zarr({data or "..."}, "result.zarr")',
        ),
        edits=(without_loading(work) or in_the_kernel(work, size)) if incident else [],
    )


def persist_too_large(work: Work) -> Iterator[Problem]:
    computation, incident, script = work.computation, work.incident, script_of(work)
    kept = [step for step in work.steps if step.persisted]
    variable = max(kept, key=lambda step: step.nbytes).variable if kept else ""
    size = int(sum(step.nbytes * step.stands_for for step in kept))
    what = f"`{variable}` is persisted, which" if variable else "Persisted data"
    if computation.verb == "persist" and (computation.result or 0) > size:
        size, what = (
            size + (computation.result or 0),
            capitalised(script.quote(script.call)) if script.call else "`persist()`",
        )
    elif computation.verb == "submit" and incident:
        size, what = (
            incident.held_by_task.get(work.steps[0].name, 0),
            f"Holding the futures of `{work.steps[0].name}`",
        )
    if size > (0.6 if incident else 1) * work.room and not work.capacity.assumed:
        where = "the workers" if work.capacity.clustered else "the kernel"
        futures = computation.verb == "submit"
        yield Problem(
            "warning",
            f"{what} keeps {format_size(size)} in the memory of {where}, where there is room for "
            f"{format_size(work.room)} of results.{went_to_disk(work)}",
            {"size": size, "room": work.room},
            advice(
                "Take each result as it comes, with distributed.as_completed, and keep no list of the futures."
                if futures
                else "Leave persist() out, or persist a smaller selection or a reduced result."
            ),
            edits=[] if futures else without_persisting(work, variable),
        )


def went_to_disk(work: Work) -> str:
    return (
        f" So {format_size(work.incident.spilled)} went to disk."
        if work.incident and work.incident.spilled
        else ""
    )


def inputs_held(work: Work, *, is_trouble: bool = False) -> Iterator[Problem]:
    """One step needs both the data and a reduction of it, as in `x - x.mean()`. A forecast may say it `is_trouble`."""
    incident = work.incident
    joins = [step for step in work.steps if len(step.inputs) > 1 and not step.joins_arrays]
    found = [
        one for join in joins[:_MOST_JOINS] if (one := _waiting_at(join)) and one[0].nbytes > work.room / 2
    ]
    if not found or work.capacity.assumed:
        return
    data, reduction, leading = max(found, key=lambda one: (one[0].nbytes, one[0].is_variable))
    grouped = reduction.name.startswith("groupby") or any(user.joins_arrays for user in reduction.users)
    held = data.nbytes if grouped else data.nbytes // reduction.chunks
    if incident:
        measured = incident.rise if incident.in_kernel else incident.held
        if held < 4 * data.chunk_bytes or measured < work.room / 3 or data.nbytes < measured / 6:
            return
    elif held < work.room / 3 if is_trouble else grouped or held < work.room:
        return
    script, firsts = script_of(work), [computed_first(work, step, between) for _, step, between in found]
    sites, edits = [site for site, _ in firsts if site], [edit for _, more in firsts for edit in more]
    cure = "If you compute first what they wait for, the chunks can pass through one by one."
    is_small = max(step.nbytes for step in leading if step.is_variable or step is reduction) <= NOTABLE / 2
    if grouped and is_small and len(found) == 1 and (by_block := anomaly_by_block(work, reduction, leading)):
        edits = by_block
    elif grouped:
        edits, cure = (
            groups_in_one_chunk(work, data),
            "If each chunk holds all the groups, no chunk has to wait for another.",
        )
    named = next((step.variable for one in found for step in one[2] if step.is_variable), "")
    what = (
        f"`{named}`" if named else script.quote(sites[0]) if sites else f"its {reduction.name.split('_')[0]}"
    )
    who = "The workers" if work.capacity.clustered else "The kernel"
    yield Problem(
        "warning",
        f"{who} {'had' if incident else 'would have'} to keep {'much' if grouped else 'all'} of {label(data)} "
        f"({format_size(data.nbytes)}) at once, but there is room for only {format_size(work.room)}. Each chunk "
        f"waits for {what}, which is not known until the last chunk {'of its group ' if grouped else ''}has "
        f"been read.{went_to_disk(work)} {cure}",
        {"size": data.nbytes, "room": work.room},
        advice(
            "Copy the data with mk.rechunk into chunks that hold all of the grouped dimension, and use the copy."
            if grouped
            else "Compute the reduction first, with .compute(), and use that result in the rest."
        ),
        edits=edits,
    )


def _waiting_at(join: Step) -> tuple[Step, Step, list[Step]] | None:
    """(the data that waits, the reduction that it waits for, the steps that lead from the reduction to `join`)."""
    for large, other in itertools.permutations(join.inputs[:4], 2):
        upstream = large.ancestors()
        between = [step for step in other.ancestors() if step not in upstream]
        reductions = (
            step for step in between if step.name.endswith("aggregate") or step.name.startswith("groupby")
        )
        reduction = next((step for step in reductions if 2 * step.nbytes <= large.nbytes), None)
        behind = reduction.ancestors() if reduction else {}
        shared = [
            step
            for step in upstream
            if step in behind and not step.persisted and 8 * step.nbytes >= large.nbytes
        ]
        if reduction and shared:
            data = next((step for step in shared if step.is_variable), shared[0])
            return (
                data,
                reduction,
                [step for step in reversed(between) if step is reduction or step not in behind],
            )
    return None
