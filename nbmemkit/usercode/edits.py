"""Edits to the user's text. They are cut in at the positions of its syntax tree, which keeps comments and layout."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .statements import parse


class Edit(NamedTuple):
    """Puts `text` in place of the bytes from `start` to `end` of the passage at `place`. `needs` is an import."""

    place: int
    start: int
    end: int
    text: str
    needs: str = ""


def clash(edits: Iterable[Edit]) -> bool:
    """Whether two of them change the same text, or give a call the same keyword."""
    for one, other in itertools.combinations(set(edits), 2):
        overlap = one.start < other.end and other.start < one.end
        same_keyword = one.start == other.start and "=" in one.text and _keyword(one) == _keyword(other)
        if one.place == other.place and (overlap or same_keyword):
            return True
    return False


def _keyword(edit: Edit) -> str:
    return edit.text.partition("=")[0]


def edited(texts: Sequence[str], edits: Iterable[Edit]) -> list[str] | None:
    """None if the edits clash, or leave something that is not Python. Those at one position go in their order."""
    edits, results = list(dict.fromkeys(edits)), list(texts)
    if clash(edits):
        return None
    edits.sort(key=lambda edit: (edit.start, edit.end))
    for edit in reversed(edits):
        source = results[edit.place].encode(errors="replace")
        results[edit.place] = (
            source[: edit.start] + edit.text.encode(errors="replace") + source[edit.end :]
        ).decode()
    return results if all(parse(f"{results[edit.place]}\npass") for edit in edits) else None
