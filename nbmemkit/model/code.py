"""The user's own statements: those of a cell, and the earlier ones that it builds on."""

import ast
import dataclasses
import functools
import itertools
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

_WRAPPING_MAGIC = re.compile(r"\s*%%(memwatch|memleak|time|capture)\b.*\n")
_TIMED = re.compile(r"^([ \t]*)(%time[ \t]+|%memwatch[ \t]+(?!on\b|off\b|last\b|-))(?=\S)", re.MULTILINE)
_MAGIC = re.compile(r"^([ \t]*(?:[\w, ]+=[ \t]*)?)[%!]{1,2}(?=[\w./])", re.MULTILINE)
_BOUND_BY_MAGIC = {"memcluster": ("client", "cluster"), "memopen": ("ds",)}
_CHANGES_ITS_OBJECT = {
    "append",
    "extend",
    "insert",
    "add",
    "update",
    "pop",
    "remove",
    "sort",
    "clear",
    "load",
    "scale",
    "adapt",
}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_CHARACTERS = 40_000


@dataclass(frozen=True)
class Passage:
    """A top-level statement as it was typed, with the comments before it. `line` is where `text` starts."""

    line: int
    text: str
    repeatable: bool = True  # not if it failed, or would undo a later statement that is not recorded


@dataclass(frozen=True, eq=False)
class Code:
    earlier: list[Passage]
    cell: list[Passage]
    in_notebook: bool = True
    is_checked: bool = (
        False  # `cell` is only the expression of a check, which may stand among earlier statements
    )


class Names(NamedTuple):
    """A statement that changes an object both `binds` and `uses` its name."""

    binds: set[str]
    uses: set[str]


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> list[ast.stmt]:
    """Empty if it is not Python. A magic's line becomes `0`, and `%time` is passed over; no position moves."""
    masked = _TIMED.sub(lambda found: found[1] + "0;".ljust(len(found[2])), text)
    masked = _MAGIC.sub(lambda found: found[1] + "0#", masked)
    for python in (text, masked):
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            return ast.parse(python).body
    return []


def names_in(*nodes: ast.AST) -> Names:
    found, pending = Names(set(), set()), list(nodes)
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Load()):
                found.uses.add(name)
            case ast.Name(name):
                found.binds.add(name)
            case ast.alias(name, alias):
                found.binds.add(alias or name.partition(".")[0])
            case ast.AugAssign(target):
                found.uses.add(root_name(target))
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                found.binds.add(root_name(node))
            case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in _CHANGES_ITS_OBJECT:
                found.binds.add(root_name(owner))
        if isinstance(node, _COMPREHENSIONS + DEFINITIONS):  # what they bind inside stays inside
            inner = names_in(*ast.iter_child_nodes(node))
            arguments = {one.arg for one in ast.walk(node) if isinstance(one, ast.arg)}
            found.uses.update(inner.uses - inner.binds - arguments)
            found.binds.add(getattr(node, "name", ""))
        else:
            pending += ast.iter_child_nodes(node)
    found.binds.discard("")
    return found


def root_name(node: ast.AST) -> str:
    """`ds` of `ds["t"].mean()`; empty if it does not start with a name."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


@functools.lru_cache(maxsize=4096)
def names_of(text: str) -> Names:
    found = names_in(*parse(text))
    for magic, options in re.findall(r"^\s*%(memcluster|memopen) +(?!status|close)(.*)", text, re.MULTILINE):
        found.binds.update(re.findall(r"--as[ =](\w+)", options) or _BOUND_BY_MAGIC[magic])
    return found


def makes_cluster(text: str) -> bool:
    return bool(
        re.search(
            r"^[^#\n]*(%memcluster +(?!status|close)|(\bClient|Cluster|\bstart_cluster)\()",
            text,
            re.MULTILINE,
        )
    )


@functools.lru_cache(maxsize=512)
def split(cell: str) -> list[Passage]:
    """Lines are numbered as IPython numbers them. A magic that only times or watches the cell is left out."""
    cell, first = cell.lstrip("\n").rstrip(), 1
    while heading := _WRAPPING_MAGIC.match(cell):
        cell, first = cell[heading.end() :], first + 1
    lines = cell.split("\n")
    ends = sorted({node.end_lineno or 0 for node in parse(cell)})
    edges = [0, *ends[:-1], len(lines)] if ends else []
    return [Passage(first + start, "\n".join(lines[start:end])) for start, end in itertools.pairwise(edges)]


def code_of(cell: list[Passage], history: Sequence[Passage], *, in_notebook: bool = True) -> Code:
    """`cell`, with as much of the `history` as gave its names their values, and the latest start of a cluster."""
    wanted: set[str] = set()
    for passage in reversed(cell):
        _follow(passage, wanted)
    earlier, rebound, room, has_cluster = [], set[str](), _MOST_CHARACTERS, False
    for passage in reversed(history):
        binds = names_of(passage.text).binds
        starts_cluster = not has_cluster and bool(binds) and makes_cluster(passage.text)
        if not (starts_cluster or binds & wanted):
            rebound |= binds if not only_imports(passage) else set()
            continue
        if (room := room - len(passage.text)) < 0:
            break
        earlier.append(dataclasses.replace(passage, repeatable=passage.repeatable and not binds & rebound))
        has_cluster |= starts_cluster
        _follow(passage, wanted)
    return Code(earlier[::-1], cell, in_notebook)


def _follow(passage: Passage, wanted: set[str]) -> None:
    """From the names that are wanted after a passage to those wanted before it."""
    binds, uses = names_of(passage.text)
    if not any(isinstance(node, ast.If | ast.Try) for node in parse(passage.text)):
        wanted -= binds
    wanted |= uses


def only_imports(passage: Passage) -> bool:
    return all(isinstance(node, ast.Import | ast.ImportFrom) for node in parse(passage.text))
