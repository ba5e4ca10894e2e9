"""Advice to give the workers more memory, which several symptoms share."""

from ..forecast.formula import estimate, memory_needed, rounded
from ..model.capacity import Capacity
from ..model.timeline import Source, Timeline
from ..remedies.fix import advice
from ..remedies.workers import resized, sizes_text
from .recorded_work import last_work, work_at


def more_memory(timeline: Timeline, worker: Source, size: float, *, only: bool = False) -> str:
    """It is only advice, since smaller chunks are mostly the better cure.

    It is sized by the forecast of the last work if that accounts for the trouble. Otherwise `size` is the guess.
    """
    work = None if only else last_work(timeline)
    memory = (
        memory_needed(work)
        if work and work.capacity.clustered and estimate(work).is_trouble
        else rounded(size)
    )
    threads, latest = worker.details.get("threads", 1), work_at(timeline, timeline.duration)
    cluster = latest.computation.cluster
    new = (
        resized(cluster, latest.capacity, threads, memory)
        if cluster
        else Capacity(memory, threads, latest.capacity.workers)
    )
    or_else = "one thread for each worker" if threads > 1 else "smaller chunks"
    words = ("Or" if only else f"Use {or_else}, or") + " start the cluster with more for each worker:"
    return advice(words, sizes_text(cluster, new, in_notebook=bool(latest.code and latest.code.in_notebook)))
