"""The one search: tries remedies on the forecast, the cheapest first, until the work fits."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from ..forecast import changes
from ..forecast.formula import estimate, memory_needed
from ..forecast.waiting import waits_for_reductions
from ..model.chunks import amplification
from ..model.computation import Work, end_of_rechunk
from ..usercode.script import script_of
from . import layout, partitions, workers
from .chunk_lengths import good_size
from .chunks import TOLERABLE_REREADS
from .compute_first import computed_first
from .fix import Fix, fix_from
from .remedy import Remedy, together

_SHRINKINGS = (2, 4, 8, 16, 64, 256)
_GOOD_MARGIN = 0.2
_WORTHWHILE_SAVING = 0.8
_FORESEEABLE = ("check", "compute", "persist", "write")
_MOST_RECHUNKS = 2


def best_fix(work: Work, named: Sequence[Remedy], *, goes_further: bool = True) -> Fix | None:
    """Of the remedies that a rule has `named`, the first that is safe and is not forecast to fail.

    If there is none, the search `goes_further`, to other changes and to combinations.
    """
    fixes = _fixes_from(work, (remedy for remedy in named if _may_fit(work, remedy)))
    if goes_further and work.computation.verb in _FORESEEABLE and not any(fix.changes for fix in fixes):
        followed = [remedy for remedy in named if remedy.changes]
        is_foreseen = not fixes or estimate(after(work, None)).is_trouble
        fixes = fixes or _fixes_from(work, [_cheapest(work, followed, only_safe=False)])
        if is_foreseen and not any(fix.changes for fix in fixes):
            fixes += _fixes_from(work, [_cheapest(work, followed, only_safe=True)])
    return next((fix for fix in fixes if fix.changes), fixes[0] if fixes else None)


def _fixes_from(work: Work, remedies: Iterable[Remedy | None]) -> list[Fix]:
    died = bool(work.incident and work.incident.killed_the_kernel)
    fixes = (fix_from(script_of(work), one, work.begun, names_lost=died) for one in remedies if one)
    return list(filter(None, fixes))


def after(work: Work, remedy: Remedy | None) -> Work:
    """A check is not taken to want its result whole, since no other chunks could help with that."""
    work = changes.by_shapes(changes.streamed(work) if work.computation.verb == "check" else work)
    for change in remedy.changes if remedy else ():
        work = change(work)
    return dataclasses.replace(work, incident=None)


def _may_fit(work: Work, remedy: Remedy) -> bool:
    """After an incident, spilling is a lesser evil. Before the work has run there is time to do better."""
    if not remedy.changes or work.computation.verb not in _FORESEEABLE:
        return True
    changed = after(work, remedy)
    found = estimate(changed)
    if found.forecast.fits is False:
        return False
    return bool(work.incident) or not (found.spilled or _rereads_too_much(changed))


def _surely_fits(work: Work) -> bool:
    """Not knowing is no failure, as long as the likeliest peak leaves a good margin."""
    found = estimate(work)
    has_margin = found.forecast.peak < (1 - _GOOD_MARGIN) * work.capacity.memory
    is_slow = found.spilled or _rereads_too_much(work)
    return not (found.is_trouble or is_slow) and (bool(found.forecast.fits) or has_margin)


def _rereads_too_much(work: Work) -> bool:
    reads = (step for step in work.steps if step.is_read and step.chunks > 1)
    return any(amplification(step.shape, step.chunk, step.stored) > TOLERABLE_REREADS for step in reads)


def _cheapest(work: Work, named: list[Remedy], *, only_safe: bool) -> Remedy | None:
    """Other chunks or an earlier `.compute()` cost least, then fewer threads, and more memory costs most."""
    plain = after(work, None)
    options = [*named, *_changes_to_the_work(plain)]
    firsts = list(_computed_first(plain))[:1]
    options += filter(None, [together(option, first) for option in options for first in firsts])
    options = [option for option in options if not (only_safe and option.objection)]
    if found := _first_that_fits(plain, options):
        return found
    starts = _starting_points(plain, options)
    for halvings in range(1, work.capacity.threads.bit_length()):
        fewer = workers.fewer_threads(plain, work.capacity.threads >> halvings)
        if found := _first_that_fits(plain, (together(*start, fewer) for start in starts)):
            return found
    needed = memory_needed(after(plain, together(*starts[-1])))
    larger = workers.other_workers(plain, work.capacity.threads, needed)
    return _first_that_fits(plain, [together(larger, *starts[-1])])


def _first_that_fits(work: Work, options: Iterable[Remedy | None]) -> Remedy | None:
    return next((option for option in options if option and _surely_fits(after(work, option))), None)


def _starting_points(work: Work, options: list[Remedy]) -> list[list[Remedy]]:
    """The work as it is comes first. A change is added only if it saves enough to be worth the trouble."""
    needs = [estimate(after(work, option)).need for option in options]
    if not needs or min(needs) >= _WORTHWHILE_SAVING * estimate(work).need:
        return [[]]
    mildest = next(
        option for option, need in zip(options, needs, strict=True) if _WORTHWHILE_SAVING * need <= min(needs)
    )
    return [[], [mildest]]


def _computed_first(work: Work) -> Iterator[Remedy]:
    waits = [wait for wait in waits_for_reductions(work.steps) if wait.data.nbytes > work.room / 3]
    return computed_first(work, [wait for wait in waits if not wait.is_grouped])


def _changes_to_the_work(work: Work) -> Iterator[Remedy]:
    reads = [step for step in work.computation.tables if step.piece]
    largest_read = max(reads, key=lambda step: step.piece.nbytes if step.piece else 0, default=None)
    options = [*_computed_first(work), largest_read and partitions.smaller_reads(work, largest_read)]
    made = [step for step in work.steps if step.is_made and step.shape]
    rechunks = [step for step in made if step.is_rechunk and end_of_rechunk(step) is step]
    options += [layout.other_layout(work, rechunk) for rechunk in rechunks[:_MOST_RECHUNKS]]
    if step := max(made, key=lambda step: step.chunk_bytes, default=None):
        options += [
            layout.smaller_chunks(work, [step], times * good_size(work, step)) for times in _SHRINKINGS
        ]
    return (option for option in options if option and option.changes)
