"""A change to how work is done, never to what it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..forecast.changes import Change
from ..usercode.edits import Edit, clash


@dataclass(frozen=True)
class Remedy:
    """It is applied whole or not at all. With an `objection` it is shown, but not offered as a cell to run."""

    edits: Sequence[Edit]
    changes: Sequence[
        Change
    ] = ()  # to the work, for the forecast; without any, the forecast cannot follow it
    objection: str = ""  # why it is not known to be safe, as a clause
    first: str = ""  # a statement that must run before all the others


def together(*remedies: Remedy | None) -> Remedy | None:
    """None if one of them is, or if they get in each other's way."""
    parts = [remedy for remedy in remedies if remedy]
    edits = list(dict.fromkeys(edit for part in parts for edit in part.edits))
    firsts = {part.first for part in parts} - {""}
    if not parts or len(parts) < len(remedies) or clash(edits) or len(firsts) > 1:
        return None
    changes = [change for part in parts for change in part.changes]
    return Remedy(
        edits,
        changes if all(part.changes for part in parts) else (),
        next((part.objection for part in parts if part.objection), ""),
        "".join(firsts),
    )
