"""A cell's top-level statements, in the user's own words."""

import ast
import functools
import linecache
import re
import warnings
from contextlib import suppress
from types import CodeType

from ..model.events import Statement

_LONGEST_TEXT = 80
_AS_TYPED = {"run_line_magic": "%{} {}", "run_cell_magic": "%%{} {}\n{}", "system": "!{}", "getoutput": "!{}"}


def abridge(source: str) -> str:
    """The first line of some code."""
    first, *rest = source.strip().splitlines() or [""]
    return first[:_LONGEST_TEXT].rstrip() + (" …" if rest or len(first) > _LONGEST_TEXT else "")


def quote(python: str, node: ast.stmt) -> str:
    """The start of a statement, with the calls that IPython makes of magics and `!` turned back."""
    if isinstance(node, ast.Try):  # its first line says nothing
        return abridge(f"try: {quote(python, node.body[0]).removesuffix(' …')}\n…")
    first, *rest = python.split("\n")[node.lineno - 1 : node.end_lineno]
    first = first.encode(errors="replace")[node.col_offset : None if rest else node.end_col_offset].decode()
    return abridge("\n".join([re.sub(r"get_ipython\(\)\.(\w+)(\(.*)\)$", _as_typed, first), *rest[:1]]))


def _as_typed(call: re.Match[str]) -> str:
    with suppress(KeyError, IndexError, ValueError, SyntaxError):  # the user wrote the call
        return _AS_TYPED[call[1]].format(*ast.literal_eval(f"{call[2]},)"))
    return call[0]


def statement_of(code: CodeType, cell: int) -> Statement | None:
    """The one that IPython compiled into `code`. Its last position tells, since `await` adds one at line 1."""
    positions = [(line, column or 0) for line, _, column, _ in code.co_positions() if line]
    python = "".join(linecache.getlines(code.co_filename))
    begun = [
        node for node in _parsed(python) if positions and (node.lineno, node.col_offset) <= max(positions)
    ]
    return Statement(line=begun[-1].lineno, text=quote(python, begun[-1]), cell=cell) if begun else None


@functools.lru_cache(maxsize=1)
def _parsed(python: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # IPython has shown them once
            return ast.parse(python).body
    except (SyntaxError, ValueError):
        return []
