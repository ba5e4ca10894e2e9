"""What a rule has found. The registry in rules.py gives it its code."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.findings import Severity
from ..usercode.script import Edit


class Problem(NamedTuple):
    severity: Severity
    summary: str
    evidence: Mapping[str, float]
    fix: str
    time: float | None = None
    edits: Sequence[Edit] = ()  # to the user's code, which take the place of `fix` if they can be made
    sure: bool = True  # whether the edits are sure to give the same values
    source: str = ""  # the id of the worker that it is about


def advice(words: str, call: str = "") -> str:
    """A fix that is only comments, for where running code of ours could change or overwrite the user's data."""
    lines = [
        *textwrap.wrap(words, 64, break_long_words=False, break_on_hyphens=False),
        *(f"    {line}" for line in call.splitlines()),
    ]
    return "\n".join(f"# {line}" for line in lines)
