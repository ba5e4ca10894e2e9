"""The rate at which a long series grows, whatever comes and goes on top of it. Pure arithmetic."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..model.series import Point, Series
from .leaks import student_t

_WINDOWS = (6, 12, 24)
_LEAST_STEPS = 4


class Trend(NamedTuple):
    """Bytes an hour over the whole time, idle stretches included, with its 95% interval."""

    rate: float
    low: float
    high: float

    @property
    def rises(self) -> bool:
        return self.low > 0


def trend(series: Series, breaks: Sequence[float] = ()) -> Trend | None:
    """From the steps between the lowest points of equal windows; None with too few.

    The lowest points lie under any saw-tooth shorter than a window, and no step spans one of the `breaks`,
    such as a reboot. Longer windows see under longer teeth and shorter ones give more steps, so the
    length that gives the narrowest interval is taken.
    """
    start, end = series.times[0], series.times[-1]
    edges = [start, *(time for time in breaks if start < time < end), math.nextafter(end, math.inf)]
    fits = (_fit(series, edges, (end - start) / windows) for windows in _WINDOWS if end > start)
    return min(filter(None, fits), key=lambda fit: fit.high - fit.low, default=None)


def _fit(series: Series, edges: list[float], window: float) -> Trend | None:
    steps = []
    for start, end in itertools.pairwise(edges):
        number = round((end - start) / window)
        cuts = [start + (end - start) * index / number for index in range(number + 1)] if number else []
        floors: list[Point] = list(filter(None, itertools.starmap(series.lowest, itertools.pairwise(cuts))))
        steps += [((t1 - t0) / 3600, v1 - v0) for (t0, v0), (t1, v1) in itertools.pairwise(floors)]
    hours = sum(span for span, _ in steps)
    if len(steps) < _LEAST_STEPS or hours <= 0:
        return None
    rate = sum(gain for _, gain in steps) / hours
    scatter = sum((gain - rate * span) ** 2 for span, gain in steps) * len(steps) / (len(steps) - 1)
    margin = student_t(len(steps) - 1) * math.sqrt(scatter) / hours
    return Trend(rate, rate - margin, rate + margin)
