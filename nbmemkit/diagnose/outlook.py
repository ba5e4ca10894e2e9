"""Says at once if a running statement has submitted work that surely cannot fit."""

from ..forecast.formula import estimate
from ..model.events import Submitted
from ..model.timeline import Timeline
from . import forecast_wording
from .recorded_work import last_work

_latest: dict[object, str] = {}  # every frame of the live chart asks


def outlook_so_far(timeline: Timeline) -> str:
    """Empty if there is nothing to say."""
    statement, submitted = timeline.statement_at(timeline.duration), timeline.events(Submitted)
    if not submitted or (statement and submitted[-1].time < statement.time):
        return ""
    key = timeline.header.id, submitted[-1].time, len(timeline.with_role("worker")), len(timeline.tasks)
    if (outlook := _latest.get(key)) is None:
        _latest.clear()
        outlook = _latest[key] = _outlook(timeline)
    return outlook


def _outlook(timeline: Timeline) -> str:
    work = last_work(timeline)
    if (
        not work
        or not (work.capacity.clustered or work.computation.threads)
        or not (found := estimate(work)).verdict.is_sure
    ):
        return ""
    return (
        f"This will not fit. {forecast_wording.shortfall(work, found)} The peak comes from "
        f"{forecast_wording.step_at_the_peak(work, found)}. It keeps running unless you interrupt it."
    )
