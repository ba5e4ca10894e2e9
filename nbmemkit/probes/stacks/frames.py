"""What the user's code is doing now: its frames, its call and its variables."""

import ast
import functools
import inspect
import itertools
import linecache
import sys
import traceback
from types import CodeType, FrameType

from ...model.code import parse
from .origins import is_users_file


def users_frames(frame: FrameType | None) -> list[FrameType]:
    """The innermost first."""
    return (
        [one for one, _ in traceback.walk_stack(frame) if is_users_file(one.f_code.co_filename)]
        if frame
        else []
    )


def source_of(frame: FrameType) -> str:
    return "".join(linecache.getlines(frame.f_code.co_filename))


def running_call(frame: FrameType) -> str:
    """The expression that is being evaluated; empty if the source is not at hand."""
    return _expression_at(frame.f_code, frame.f_lasti, source_of(frame))


@functools.lru_cache(maxsize=64)
def _expression_at(code: CodeType, offset: int, source: str) -> str:
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
    statements = (top for top in parse(source) if top.lineno <= (end_line or 0) <= (top.end_lineno or 0))
    nodes = (node for top in statements for node in ast.walk(top) if isinstance(node, ast.expr))
    ending = [node for node in nodes if (node.end_lineno, node.end_col_offset) == (end_line, end_column)]
    # A method call on a later line than its object is said to start at the method's name.
    exact = [node for node in ending if (node.lineno, node.col_offset) == (line, column)]
    return ast.unparse((exact or ending)[-1]) if ending else ""


def variables_in(frames: list[FrameType]) -> dict[str, object]:
    """Globals and locals. Those that the innermost code names come first."""
    found: dict[str, object] = {}
    for frame in reversed(frames[:8]):
        found |= frame.f_globals
    for frame in reversed(frames[:8]):
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            local = frame.f_locals
            found |= local
            if (
                type(local) is dict and sys.getrefcount(local) == 3
            ):  # Python's copy, which would outlast a `del`
                local.clear()
    used = (*frames[0].f_code.co_names, *frames[0].f_code.co_varnames) if frames else ()
    return {name: found[name] for name in used if name in found} | found
