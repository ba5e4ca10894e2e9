"""The formula: a worker's baseline, plus the results that it holds, plus the working memory of the tasks that run."""

import dataclasses
import math
from typing import NamedTuple

from ...model.capacity import Capacity
from ...model.computation import Work
from ...model.forecast import Estimate, Forecast, Load, Range, exactly
from ...model.units import MiB
from .array_loads import array_loads
from .table_loads import table_assembly, table_loads, table_result

# Shares of its limit at which a worker spills results to disk, starts no more tasks, and is killed.
SPILLS_AT, _PAUSES_AT, KILLED_AT = 0.7, 0.8, 0.95
_WORKER_ITSELF = 35 * MiB  # beside the libraries that its tasks import
_AT_REST = {"arrays": 90 * MiB, "xarray": 175 * MiB, "tables": 205 * MiB}  # a worker that has imported those
_SPILLING_FROM = Range(0.5, 0.65, SPILLS_AT)  # by their own sizes, results are spilled from 60%
_BASELINE = Range(0.85, 1, 1.2)
# Outside a worker, the allocator keeps this many freed chunks for each thread, if they are small.
_KEPT, _KEPT_BELOW = Range(0, 1.5, 4), 32 * MiB
_IN_STEP = Range(
    0.2, 0.85, 1
)  # how much of its own peak each further thread adds, as the peaks seldom coincide
_PER_TASK_ON_THREADS, _PER_TASK_IN_KERNEL, _PER_TASK_IN_SCHEDULER = 3800, 500, 6000  # bytes
_WORTH_TELLING = 32 * MiB  # of spilling


class _Peak(NamedTuple):
    """The parts at the worst moment of one load, by one of the three figures of their ranges."""

    load: Load
    baseline: float
    held: float
    working: float
    inputs: float  # the part of `held` that cannot be spilled
    calls: int
    spills_at: float

    @property
    def need(self) -> float:
        return self.baseline + self.held + self.working

    def resident(self, capacity: Capacity) -> float:
        """A worker spills what its tasks do not use, but cannot stop those that run."""
        spillable = (
            max(self.spills_at * capacity.memory - self.baseline, self.inputs)
            if capacity.clustered
            else math.inf
        )
        return self.baseline + min(self.held, spillable) + self.working

    @property
    def least(self) -> float:
        """With everything spilled that can be."""
        return self.baseline + self.inputs + self.working


def estimate(work: Work) -> Estimate:
    capacity, loads = work.capacity, _loads(work)
    low, likely, high = ([_peak(work, load, side) for load in loads] for side in range(3))
    sizes = [int(max(peak.resident(capacity) for peak in peaks)) for peaks in (low, likely, high)]
    limit = capacity.memory * (KILLED_AT if capacity.clustered else 1)
    least = [
        max(peak.least if capacity.clustered else peak.need for peak in peaks) for peaks in (low, likely)
    ]
    worst = max(likely, key=lambda peak: peak.least if capacity.clustered and least[1] > limit else peak.need)
    kernel, scheduler = _around(work)
    around = kernel.plus(Range(*sizes).times(capacity.workers * capacity.is_local))
    is_guess = worst.load.is_guess
    # Results that wait are the least certain part, so only half of what is doubtful of them counts against the work.
    doubtful = (
        0 if capacity.clustered else worst.held if _is_blind(work) else (worst.held - worst.load.held.low) / 2
    )
    in_worker = (least[0] > limit and not _is_blind(work)) or (least[1] - doubtful > limit and not is_guess)
    in_kernel = capacity.clustered and (kernel.likely > work.own_limit or around.low > work.own_limit)
    is_safe = sizes[2] <= limit and not (capacity.clustered and around.high > work.own_limit)
    if work.own_size > work.own_limit:  # so that limit is not enforced, and the real one is unknown
        in_worker, in_kernel = in_worker and capacity.clustered, False
    is_known = not (any(load.is_open_ended for load in loads) or _is_blind(work))
    spilled = max(peak.need - peak.resident(capacity) for peak in likely) * capacity.workers
    return Estimate(
        Forecast(
            sizes[1], sizes[0], sizes[2], False if in_worker or in_kernel else (is_safe and is_known) or None
        ),
        worst.load,
        int(worst.baseline),
        int(worst.held),
        int(worst.working),
        worst.calls,
        int(spilled) if spilled > _WORTH_TELLING else 0,
        int(kernel.likely),
        scheduler,
        1 - sizes[1] / max(capacity.memory, 1),
        "worker" if in_worker else "kernel" if in_kernel else "",
        least[0] > limit or (capacity.clustered and kernel.low > work.own_limit),
        tuple(
            dict.fromkeys(
                load.function or load.name
                for load in loads
                if load.is_open_ended and load.basis == "estimate"
            )
        ),
    )


def _is_blind(work: Work) -> bool:
    """There is no worker to ask, or the steps cannot be seen."""
    has_no_size = work.computation.result is None and not (work.computation.tables or work.tasks.at_rest)
    has_unseen_calls = work.computation.has_calls and not work.tasks.order
    has_no_worker = work.capacity.assumed and not work.capacity.clustered
    return has_no_worker or work.computation.is_opaque or has_no_size or has_unseen_calls


def _peak(work: Work, load: Load, side: int) -> _Peak:
    capacity = work.capacity
    calls = max(min(capacity.threads, math.ceil(load.tasks / capacity.workers)), 1)
    working = load.working[side] * (1 + (calls - 1) * _IN_STEP[side]) + load.buffers[side]
    inputs = min(load.inputs[side] * calls, load.held[side])
    embedded = work.computation.embedded / capacity.workers if capacity.clustered else 0
    return _Peak(
        load,
        _baseline(work)[side] + embedded,
        load.held[side] + capacity.holding,
        working,
        inputs,
        calls,
        _SPILLING_FROM[side],
    )


def _baseline(work: Work) -> Range:
    capacity, computation = work.capacity, work.computation
    if not capacity.clustered:
        small = [step.chunk_bytes for step in work.steps if step.is_made and step.chunk_bytes < _KEPT_BELOW]
        kept = _KEPT.times(max(small, default=0) * capacity.threads).plus(Range(-10, 15, 60).times(MiB))
        return kept.plus(exactly(work.own_size + _task_count(work) * _PER_TASK_ON_THREADS))
    usual = _AT_REST["tables" if computation.tables else "xarray" if _reads_files(work) else "arrays"]
    return _BASELINE.times(
        max(capacity.resting, work.tasks.at_rest + _WORKER_ITSELF if work.tasks.at_rest else usual)
    )


def _reads_files(work: Work) -> bool:
    return work.computation.labelled or any(step.is_read for step in work.steps)


def _loads(work: Work) -> list[Load]:
    computation, result = work.computation, _result(work)
    loads = list(table_loads(work) if computation.tables else array_loads(work))
    if computation.verb == "persist":
        return [*loads, Load("persist", 1, Range(), Range(), result.times(1 / work.capacity.workers))]
    if computation.tables:
        return [*loads, table_assembly(result, loads)]
    whole = Range() if all(step.chunks == 1 for step in work.steps if not step.users) else result
    if not (work.capacity.clustered or computation.loaded):  # variables without chunks are loaded too
        whole = whole.plus(exactly(computation.unchunked))
    return [*loads, Load("result", 1, result, whole, result, is_assembly=True)]


def _result(work: Work) -> Range:
    if work.computation.verb == "write":
        return Range()
    return table_result(work) if work.computation.tables else exactly(work.computation.result or 0)


def _task_count(work: Work) -> int:
    tables = sum(step.gathers + step.partitions for step in work.computation.tables)
    return work.tasks.count or tables or int(sum(step.chunks * step.stands_for for step in work.steps) / 2)


def _around(work: Work) -> tuple[Range, int]:
    """On a cluster: the size of the kernel, and what the work adds to the scheduler."""
    computation, tasks = work.computation, _task_count(work)
    scheduler = tasks * _PER_TASK_IN_SCHEDULER + 2 * computation.embedded
    own = work.own_size + tasks * _PER_TASK_IN_KERNEL + computation.embedded
    own += 0 if computation.loaded else computation.unchunked
    fetched = Range() if computation.verb == "persist" else _result(work)
    added = Range(0.4, 1, 1.5).times(own - work.own_size + scheduler * work.capacity.is_local)
    return exactly(work.own_size).plus(added).plus(fetched._replace(high=2 * fetched.high)), scheduler


def memory_needed(work: Work) -> int:
    """The least limit at which the work is likely to spill nothing, and would not be killed at the top of its range."""
    roomy = estimate(dataclasses.replace(work, capacity=dataclasses.replace(work.capacity, memory=2**60)))
    high = 1.5 * roomy.need if roomy.load.is_open_ended else roomy.forecast.high
    without_spilling = (roomy.baseline + roomy.held) / SPILLS_AT if work.capacity.clustered else 0
    return rounded(max(without_spilling, roomy.need / _PAUSES_AT, high / KILLED_AT))


def rounded(memory: float) -> int:
    """Up to a figure that one would ask for."""
    step = 256 * MiB if memory < 4096 * MiB else 1024 * MiB
    return math.ceil(memory / step) * step
