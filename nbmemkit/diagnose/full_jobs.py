"""What the job around a process says of that process's death."""

from ..model.timeline import Source, Timeline
from ..model.units import format_size

_FULL = 0.93
_COUNTER_LAG = 15.0  # a job's counter may next be read by a sibling, or by the restarted worker
_RECENT, _A_MOMENT = 3.0, 1.5


def memory_killed_in(timeline: Timeline, job: Source | None, time: float) -> str | None:
    """The evidence that it was for memory, as a clause. A kill of the whole job leaves nobody to read its counter."""
    if job is None:
        return None
    counter, usage, cache = (timeline.metric(job, name) for name in ("oom_kills", "usage", "cache"))
    if counter and counter.at(time + _COUNTER_LAG) > counter.at(time - _RECENT):
        return "the system's out-of-memory killer struck in its job at that moment"
    if not (usage and job.limit) or usage.times[-1] > time + _A_MOMENT:
        return None  # the job lived on, so its counter would have told
    # Page cache is given up before anything is killed.
    sizes = [size - (cache.at(when) if cache else 0) for when, size in usage.between(time - _RECENT, time)]
    step = max(
        (later - earlier for earlier, later in zip(sizes[-4:], sizes[-4:][1:], strict=False)), default=0
    )
    if sizes and sizes[-1] > job.limit / 2 and sizes[-1] + 2 * max(step, 0) >= _FULL * job.limit:
        rising = "" if sizes[-1] >= _FULL * job.limit else ", and was rising fast"
        return f"its job had reached {format_size(sizes[-1])} of its {format_size(job.limit)}{rising}"
    return None
