"""Memory line by line, through memory_profiler."""

import inspect
import linecache
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from memory_profiler import LineProfiler

from ..model.errors import InputError
from ..model.units import MiB, format_size
from ..render.document import Block, Code, Line, Table


class LineProfile:
    def __init__(self) -> None:
        self._profiler = LineProfiler(backend="psutil")
        self._names: dict[CodeType, str] = {}

    def add(self, name: str, function: object) -> None:
        code = getattr(inspect.unwrap(function) if callable(function) else None, "__code__", None)
        if not isinstance(code, CodeType):
            raise InputError(f"--lines {name}: only a function written in Python has lines.")
        # Its own add_function wants a file on disk, which a cell is not.
        self._profiler.code_map.setdefault(code, {})
        self._names[code] = name

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._profiler.enable()
        try:
            yield
        finally:
            self._profiler.disable()

    def blocks(self) -> Iterator[Block]:
        for code, name in self._names.items():
            if not (measured := self._profiler.code_map[code]):
                yield Line(f"`{name}` was not called in the kernel.")
                continue
            rows = []
            for number in range(code.co_firstlineno, max(line or 0 for *_, line in code.co_lines()) + 1):
                cells = ["", "", ""]
                if number in measured:
                    change, size, runs = measured[number]
                    heading = number == code.co_firstlineno  # its "change" is the whole process
                    cells = [
                        format_size(size * MiB),
                        "" if heading else format_size(change * MiB, signed=True),
                        f"{runs:,}",
                    ]
                rows.append((number, *cells, linecache.getline(code.co_filename, number).rstrip()))
            yield Line(f"`{name}`, after each line:", strong=True)
            yield Code(Table(("line", "size", "change", "runs", ""), rows).text())
