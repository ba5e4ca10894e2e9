"""What the facade needs from a notebook. `jupyter/` supplies the real thing; this one is a script's."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .recording import Recording


class View(Protocol):
    def finish(self) -> None:
        """Replace the live curve with the finished output."""


class _PrintedView:
    def __init__(self, recording: "Recording") -> None:
        self._recording = recording

    def finish(self) -> None:
        print(self._recording, file=sys.stderr)


class Frontend:
    @property
    def is_notebook(self) -> bool:
        return False

    @property
    def owner(self) -> str:
        """What tells this notebook's or script's recordings from others'."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        return os.path.abspath(script) if script else os.getcwd()

    def view(self, recording: "Recording") -> View:
        return _PrintedView(recording)

    @contextmanager
    def progress(self) -> Iterator[Callable[[str], None]]:
        """Yields a function that shows a line of progress in place of the one before."""
        terminal = sys.stderr is not None and sys.stderr.isatty()

        def show(line: str) -> None:
            if terminal:
                print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

        try:
            yield show
        finally:
            show("")


current = Frontend()
