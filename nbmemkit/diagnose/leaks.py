"""From readings after each repetition to a verdict. Pure arithmetic."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Verdict = Literal["leak", "no leak", "too noisy to tell"]


def student_t(degrees: int) -> float:
    """The two-sided 95% point of Student's distribution; the series is within 1% from 3 degrees on."""
    return {1: 12.71, 2: 4.30}.get(
        degrees
    ) or 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3


class Growth(NamedTuple):
    """Per repetition, with its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, readings: Sequence[int]) -> "Growth":
        """From the steps, not a fitted line, so that one late step widens the interval and is not a trend."""
        steps = [later - earlier for earlier, later in itertools.pairwise(readings)]
        mean = statistics.fmean(steps)
        margin = student_t(len(steps) - 1) * statistics.stdev(steps) / math.sqrt(len(steps))
        return cls(mean, mean - margin, mean + margin)

    def verdict(self, noise: float) -> Verdict:
        """`noise` is what healthy code can gain in a repetition, in logs and free lists."""
        if self.low > noise / 4 and self.mean > noise:
            return "leak"
        return "no leak" if self.mean <= noise and self.high < 8 * noise else "too noisy to tell"


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "leak" if "leak" in found else "too noisy to tell" if "too noisy to tell" in found else "no leak"


def keeps_rising(counts: Sequence[int]) -> bool:
    return all(later > earlier for earlier, later in itertools.pairwise(counts))
