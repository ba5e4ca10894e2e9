"""Hands the facade the running IPython shell."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from ..api import frontend
from ..render.document import Line, to_bundle
from .live import BLANK, LiveView, TextView, can_update

if TYPE_CHECKING:
    from ..api.recording import Recording
    from ..diagnose.holdings.account import Keepings
    from ..model.timeline import Timeline

_PROGRESS_AFTER = 0.5


class NotebookFrontend(frontend.Frontend):
    def __init__(self) -> None:
        self.automatic_view: LiveView | TextView | None = None

    @property
    def is_notebook(self) -> bool:
        return hasattr(get_ipython(), "kernel")

    @property
    def owner(self) -> str:
        shell: Any = get_ipython()
        if not self.is_notebook:
            return super().owner
        # Jupyter's server and VS Code each name the notebook; a kernel's connection file outlives restarts.
        named = os.environ.get("JPY_SESSION_NAME") or shell.user_ns.get("__vsc_ipynb_file__")
        return str(named or shell.config.get("IPKernelApp", {}).get("connection_file") or os.getcwd())

    def keepings(self, caller: dict[str, Any]) -> "Keepings":
        from .keepings import keepings

        shell = get_ipython()
        return keepings(shell, frontend.stored_errors()) if shell else super().keepings(caller)

    def forget(self) -> None:
        from .keepings import forget

        super().forget()
        if shell := get_ipython():
            forget(shell)

    def view(self, recording: "Recording", *, automatic: bool = False) -> frontend.View:
        shell = get_ipython()
        if shell is None:
            return super().view(recording)
        if self.automatic_view:  # one chart for a cell: that of the watch which was asked for by name
            self.automatic_view.withdraw()
        view = (LiveView if self.is_notebook else TextView)(shell, recording, automatic)
        self.automatic_view = view if automatic else None
        return view

    def explorer(self, timelines: "Mapping[str, Timeline]") -> Any:
        from .recording_explorer import explorer

        return explorer(timelines)

    @contextmanager
    def progress(self) -> Iterator[Callable[[str], None]]:
        if not can_update(get_ipython()):
            with super().progress() as show_in_terminal:
                yield show_in_terminal
            return
        handle: Any = None
        due = time.monotonic() + _PROGRESS_AFTER

        def show(line: str) -> None:
            nonlocal handle, due
            if time.monotonic() >= due:
                due = time.monotonic() + 0.2
                output = to_bundle([Line(line)])
                if handle:
                    handle.update(output, raw=True)
                else:
                    handle = display(output, raw=True, display_id=True)

        try:
            yield show
        finally:
            if handle:
                handle.update(BLANK, raw=True)


def install() -> NotebookFrontend:
    if not isinstance(frontend.current, NotebookFrontend):
        frontend.current = NotebookFrontend()
    return frontend.current
