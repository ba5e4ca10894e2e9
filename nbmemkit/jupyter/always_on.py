"""`%memwatch on`: a watch for each cell, inside one that lasts until `off`."""

from contextlib import ExitStack
from types import CodeType
from typing import Any

from ..api.frontend import View
from ..api.recorder import recorder
from ..api.recording import Recording
from ..api.watching import watch
from . import notebook
from .execution import abridge, cell_number, note_statement

_IDLE_INTERVAL = 1.0  # between cells; peaks are kept all the same


class AlwaysOn:
    def __init__(self, shell: Any, label: str | None, save: str | None, **per_cell: Any) -> None:
        watch(**per_cell)  # bad options are refused now, not at every cell
        self._shell = shell
        self._per_cell = per_cell
        self._cell = ExitStack()
        self._view: View | None = None
        self._depth = 0
        self._whole = ExitStack()
        self.recording = self._whole.enter_context(
            watch(label, interval=_IDLE_INTERVAL, save=save, live=False)
        )
        self._run_code = shell.run_code
        shell.run_code = self._note_and_run  # IPython has no event for a statement
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def stop(self) -> Recording:
        self._shell.events.unregister("pre_run_cell", self._before)
        self._shell.events.unregister("post_run_cell", self._after)
        if vars(self._shell).get("run_code") == self._note_and_run:
            self._shell.run_code = self._run_code
        if view := notebook.install().automatic_view:
            view.withdraw()
        self._end_cell()
        self._whole.close()
        return self.recording

    def _note_and_run(self, code: CodeType, *args: Any, **kwargs: Any) -> Any:
        if self._depth:
            note_statement(code, cell_number(self._shell))
        return self._run_code(code, *args, **kwargs)

    def _before(self, info: Any) -> None:
        self._depth += 1
        if self._depth > 1:  # a cell that runs a cell, as %%capture does
            return
        source = info.raw_cell.strip()
        if source.startswith("%memwatch") and source.split()[1:2] in (["off"], ["on"], ["last"], []):
            return
        watching = watch(live=False, **self._per_cell)
        watching._session.automatic = True
        recording = self._cell.enter_context(watching)
        number = len(self._shell.history_manager.input_hist_raw)  # this cell is not in it yet
        body = source.partition("\n")[2] if source.startswith("%%") else source
        recorder.event("cell", number=number, text=abridge(body))
        self._view = notebook.install().view(recording, automatic=True)

    def _after(self, result: Any) -> None:
        if result is not None and not result.info.raw_cell.strip():
            return  # an empty cell ends without having begun
        self._depth = max(self._depth - 1, 0)
        if not self._depth:
            self._end_cell(result and result.error_in_exec)

    def _end_cell(self, error: BaseException | None = None) -> None:
        frontend = notebook.install()
        view, self._view, frontend.automatic_view = self._view, None, None
        if view is None:
            return
        if error:
            recorder.error(error)
        recorder.event("cell-end")
        self._cell.close()
        view.finish()
