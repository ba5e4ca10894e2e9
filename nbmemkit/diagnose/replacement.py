"""From edits to a cell that can run in place of the user's own."""

import ast
import re
from collections.abc import Iterable

from ..model.code import names_of, only_imports, parse
from ..model.effects import may_have_effects
from ..usercode.masking import MASK
from ..usercode.script import Edit, Script
from .problem import advice


def fix_from(
    script: Script, edits: Iterable[Edit], words: str, *, sure: bool = True, names_lost: bool = False
) -> str | None:
    """A replacement if one is safe; otherwise `words` and the edited statements as comments. None without edits."""
    kept: list[Edit] = []
    for edit in edits:
        if edit not in kept and not any(_overlap(edit, other) for other in kept):
            kept.append(edit)
    texts = [passage.text for passage in script.passages]
    for edit in sorted(kept, key=lambda edit: (edit.start, edit.end))[::-1]:
        source = texts[edit.place].encode(errors="replace")
        texts[edit.place] = (
            source[: edit.start] + edit.text.encode(errors="replace") + source[edit.end :]
        ).decode()
    edited = {edit.place for edit in kept}
    if not edited or not all(parse(f"{texts[place]}\npass") for place in edited):
        return None
    imports = sorted({edit.needs for edit in kept} - {""})
    places = (names_lost and _to_run(script, {*range(len(texts))})) or _to_run(script, edited)
    cell = "\n".join([*imports, *filter(None, (texts[place] for place in places))]).strip("\n")
    if sure and places and script.code.in_notebook and MASK not in cell:
        return cell
    changed = (_changed_lines(script.passages[place].text, texts[place]) for place in sorted(edited))
    return advice(words, "\n".join([*imports, *changed]))


def _overlap(one: Edit, other: Edit) -> bool:
    same = (one.start, one.end) == (other.start, other.end) and one.text.partition("=")[
        0
    ] == other.text.partition("=")[0]
    return one.place == other.place and (same or (one.start < other.end and other.start < one.end))


def _changed_lines(before: str, after: str) -> str:
    """Of a long statement, such as a function, only those."""
    lines = after.strip("\n").splitlines()
    return "\n".join(
        lines if len(lines) <= 6 else (line.strip() for line in lines if line not in before.splitlines())
    )


def _to_run(script: Script, edited: set[int]) -> list[int]:
    """The cell, and the earlier passages that must run again with it. Empty if one of them must not."""
    first = len(script.code.earlier)
    names = [names_of(passage.text) for passage in script.passages]
    chosen, size = {*edited, *range(first, len(names))}, 0
    while len(chosen) > size:
        size = len(chosen)
        for place in sorted(chosen):
            binds, uses = names[place]
            if not only_imports(script.passages[place]):  # what was made from the old value is made again
                chosen |= {
                    later
                    for later in range(place + 1, first)
                    if binds & (names[later].uses | names[later].binds)
                }
            ran = range(place, max(script.running, first))
            for name in uses & {name for later in ran for name in names[later].binds}:  # it has changed since
                chosen.update([earlier for earlier in range(place) if name in names[earlier].binds][-1:])
    return sorted(chosen) if all(_can_repeat(script, place) for place in chosen if place < first) else []


def _can_repeat(script: Script, place: int) -> bool:
    passage, lines = script.passages[place], [site for site in script.lines if site.place == place]
    if all(site.scope or isinstance(site.statement, ast.FunctionDef | ast.ClassDef) for site in lines):
        return passage.repeatable
    made = [
        call
        for site in script.feeding(*lines)
        if site.place == place or site.scope
        for call in site.nodes(ast.Call)
    ]
    rechunks = any(call.name == "rechunk" and len(call.node.args) > 2 for call in made)
    deletes = any(isinstance(site.statement, ast.Delete) for site in lines) or re.search(
        r"(^|=)\s*!", passage.text, re.MULTILINE
    )
    return passage.repeatable and not (
        rechunks or deletes or any(may_have_effects(call.name) for call in made)
    )
