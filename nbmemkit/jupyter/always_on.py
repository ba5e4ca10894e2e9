"""`%memwatch on`: a watch for each cell, inside one that lasts until `off`."""

import re
import sys
from types import CodeType
from typing import Any

from ..api.watching import Watch, watch, watch_with
from ..model.events import CellStart
from ..probes.patches import Patches
from ..watching.recorder import recorder
from .ipython_internals import cell_number, inputs
from .notebook import NOTEBOOK
from .statements import abridge, statement_of

_IDLE_INTERVAL = 1.0  # between cells; peaks are kept all the same
_ONLY_OUR_MAGICS = re.compile(  # which must work above the budget, and have no memory of their own to show
    r"((%load_ext nbmemkit|%mem(free|why|fix)\b.*|%memwatch( +(on|off|last|--history|--quiet)\b.*)?) *(\n\s*|$))+"
)


class AlwaysOn:
    def __init__(
        self, shell: Any, label: str | None = None, save: str | None = None, *, quiet: bool, **per_cell: Any
    ) -> None:
        self.budget: int | None = watch(**per_cell)._session.header.details.get("budget")
        self._shell = shell
        self._per_cell, self._shown = per_cell, "findings" if quiet else "eventful"
        self._cell: Watch | None = None
        self._depth = 0
        details = {"kind": "cells", "cell_budget": self.budget}
        self._whole = watch_with(details, label, interval=_IDLE_INTERVAL, save=save, live=False)
        self.recording = self._whole.__enter__()
        # IPython has no event for a statement, nor for an error.
        self._patches = Patches(
            {(shell, "run_code"): self._note_and_run, (shell, "showtraceback"): self._translate_and_show}
        )
        self._patches.install()
        shell.events.register("pre_run_cell", self.before)
        shell.events.register("post_run_cell", self._after)

    def stop(self) -> None:
        self._shell.events.unregister("pre_run_cell", self.before)
        self._shell.events.unregister("post_run_cell", self._after)
        self._patches.remove()
        if view := NOTEBOOK.automatic_view:
            view.withdraw()
        self._end_cell()
        self._whole.__exit__(None, None, None)

    def _note_and_run(self, run_code: Any, code: CodeType, /, *args: Any, **kwargs: Any) -> Any:
        if self._cell and (statement := statement_of(code, cell_number(self._shell))):
            recorder.statement(statement, code, self._shell.user_ns)
        return run_code(code, *args, **kwargs)

    def _translate_and_show(self, show: Any, /, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> Any:
        """A budget may stop the cell by another error than its own."""
        if stopped := self._cell and self._cell._as_budget_error(sys.exception()):
            exc_tuple = type(stopped), stopped, stopped.__traceback__
        return show(exc_tuple, *args, **kwargs)

    def before(self, info: Any) -> None:
        self._depth += 1
        if self._depth > 1:  # a cell that runs a cell, as %%capture does
            return
        source = info.raw_cell.strip()
        if _ONLY_OUR_MAGICS.fullmatch(source):
            return
        cell = watch_with({"shown": self._shown}, live=True, **self._per_cell)
        cell._session.code = NOTEBOOK.code(info.raw_cell)
        cell.__enter__()
        self._cell = cell
        number = len(inputs(self._shell))  # this cell is not among them yet
        body = source.partition("\n")[2] if source.startswith("%%") else source
        recorder.event(CellStart(number=number, text=abridge(body)))

    def _after(self, result: Any) -> None:
        if result is not None and not result.info.raw_cell.strip():
            return  # an empty cell ends without having begun
        self._depth = max(self._depth - 1, 0)
        if self._depth or not self._cell:
            return
        if result is not None:
            result.error_in_exec = self._cell._as_budget_error(result.error_in_exec) or result.error_in_exec
        self._end_cell(result and result.error_in_exec)

    def _end_cell(self, error: BaseException | None = None) -> None:
        cell, self._cell, NOTEBOOK.automatic_view = self._cell, None, None
        if cell:
            cell.__exit__(None, error, None)
