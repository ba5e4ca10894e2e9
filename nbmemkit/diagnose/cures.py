"""Tries edits on the forecast, and finds the cheapest with which work fits."""

import dataclasses
from collections.abc import Iterator, Sequence

from ..forecast import changes
from ..forecast.formula import estimate, memory_needed
from ..model.computation import Work
from ..model.forecast import Estimate
from ..model.units import format_size, size_argument
from ..usercode.script import Edit, causing, script_of
from . import forecast_wording
from .arrays.chunks import read_amplification
from .arrays.results import inputs_held
from .chunk_edits import TOLERABLE_REREADS, good_size, other_layout, smaller_chunks
from .fixes import other_workers
from .operations import end_of_rechunk
from .problem import Problem, advice
from .tables.partitions import smaller_partitions

_SHRINKINGS = (2, 4, 8, 16, 64, 256)
_GOOD_MARGIN = 0.2


def after(work: Work, edits: Sequence[Edit]) -> Work:
    """A check is not taken to want its result whole, since no edit could help with that."""
    work = changes.by_shapes(changes.streamed(work) if work.computation.verb == "check" else work)
    for edit in edits:
        work = edit.change(work) if edit.change else work
    return dataclasses.replace(work, incident=None)


def cheapest(work: Work, edits: Sequence[Edit] = ()) -> list[Edit]:
    """`edits`, and the least beside them with which the work is to fit and spill nothing. Empty if there is none.

    Other chunks or an earlier `.compute()` cost least, then fewer threads, and more memory costs most.
    """
    plain = after(work, ())

    def outcome(option: list[Edit]) -> Estimate:
        return estimate(after(plain, option))

    if edits:
        waits = inputs_held(after(plain, edits), is_trouble=True)
        starts = [
            list(edits),
            *([*edits, *problem.edits] for problem in waits if any(edit.change for edit in problem.edits)),
        ]
    else:
        starts = [option for option in _changes_to_the_work(plain) if any(edit.change for edit in option)]
    if cure := next((option for option in starts if _is_cured(after(plain, option))), None):
        return cure
    best = min(starts, key=lambda option: outcome(option).need, default=[])
    starts = [best] if edits else [[], best] if outcome(best).need < 0.8 * outcome([]).need else [[]]
    for halvings in range(1, work.capacity.threads.bit_length()):
        fewer = _fewer_threads(plain, work.capacity.threads >> halvings)
        if cure := next(
            ([*start, *fewer] for start in starts if fewer and _is_cured(after(plain, [*start, *fewer]))),
            None,
        ):
            return cure
    memory = other_workers(plain, memory_needed(after(plain, starts[-1])), None)
    return [*memory, *starts[-1]] if memory and _is_cured(after(plain, [*starts[-1], *memory])) else []


def cost(work: Work, edits: Sequence[Edit]) -> tuple[int, int]:
    capacity = after(work, edits).capacity
    return capacity.memory, -capacity.threads


def rereads_too_much(work: Work) -> bool:
    return any(problem.evidence["factor"] > TOLERABLE_REREADS for problem in read_amplification(work))


def _is_cured(work: Work) -> bool:
    """Not knowing is no failure, as long as the likeliest peak leaves a good margin."""
    found = estimate(work)
    has_margin = found.forecast.peak < (1 - _GOOD_MARGIN) * work.capacity.memory
    if rereads_too_much(work):
        return False
    return not found.is_trouble and not found.spilled and (bool(found.forecast.fits) or has_margin)


def _changes_to_the_work(work: Work) -> Iterator[list[Edit]]:
    if work.computation.tables:
        yield smaller_partitions(work)
        return
    yield from (list(problem.edits) for problem in inputs_held(work, is_trouble=True))
    made = [step for step in work.steps if step.is_made and step.shape]
    for rechunk in [one for one in made if one.is_rechunk and end_of_rechunk(one) is one][:2]:
        yield other_layout(work, rechunk)
    if step := max(made, key=lambda step: step.chunk_bytes, default=None):
        for times in _SHRINKINGS:
            yield smaller_chunks(work, [step], times * good_size(work, step))


def _fewer_threads(work: Work, threads: int) -> list[Edit]:
    script = script_of(work)
    if work.capacity.clustered or not script.code.cell:
        return other_workers(work, None, threads)
    if script.call and script.call.name in ("compute", "persist", "load"):
        edits = script.call.with_keyword("num_workers", str(threads))
    else:
        module, needs = script.module("dask", "dask")
        edits = [Edit(script.running, 0, 0, f"{module}.config.set(num_workers={threads})\n", needs)]
    return causing(changes.resized(None, threads), edits)


def foreseen(work: Work, found: Estimate) -> tuple[str, Problem]:
    """(a code, a problem), for a check whose forecast says that there is trouble, when no rule has said why."""
    load, is_waiting = found.load, found.held > found.working
    if is_waiting and (waiting := next(inputs_held(work, is_trouble=True), None)):
        return "inputs-held", waiting
    if _is_full_already(work, found):
        summary = f"{forecast_wording.shortfall(work, found)} It holds {format_size(work.own_size)} before the work begins."
        fix = advice("See what holds that memory with %memwhy, and delete what you no longer need.")
        return "near-limit", Problem("error", summary, {"size": work.own_size, "limit": work.own_limit}, fix)
    if load.is_assembly or found.verdict.in_kernel:
        code = "result-too-large" if load.is_assembly else "near-limit"
    elif is_waiting:
        code = "spilling" if found.forecast.fits else "near-limit"
    else:
        code = (
            "hungry-task"
            if load.function
            else "partition-too-large"
            if work.computation.tables
            else "chunk-too-large"
        )
    outcome = (
        f"The workers would move about {format_size(found.spilled)} to disk."
        if found.forecast.fits
        else forecast_wording.shortfall(work, found)
    )
    return code, Problem(
        "warning" if found.forecast.fits else "error",
        f"{outcome} {forecast_wording.peak_story(work, found)}",
        {
            "peak": found.forecast.peak,
            "need": found.need,
            "limit": work.capacity.memory,
            "spilled": found.spilled,
        },
        _advice(work, found),
        edits=[] if load.is_assembly or found.verdict.in_kernel else cheapest(work),
    )


def _is_full_already(work: Work, found: Estimate) -> bool:
    need = found.kernel if work.capacity.clustered else found.need
    return (found.verdict.in_kernel or not work.capacity.clustered) and work.own_size > 0.75 * max(
        need, work.own_limit
    )


def _advice(work: Work, found: Estimate) -> str:
    if found.load.is_assembly:
        return advice("Reduce the result first, or write it out piece by piece, with to_zarr or to_parquet.")
    if found.verdict.in_kernel:
        return advice(
            "Use larger chunks, so that there are fewer tasks, or start fewer workers beside the kernel."
        )
    smaller = (
        f"Give `{found.load.function}` less work in each call"
        if found.load.function
        else "Use smaller chunks"
    )
    fewer = ", or run fewer threads" if found.calls > 1 else ""
    limit = size_argument(memory_needed(work))
    return advice(f"{smaller}{fewer}. As it is, {forecast_wording.who(work)} needs a limit of {limit}.")
