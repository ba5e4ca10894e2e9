"""`watch` and `mark`."""

import functools
import inspect
import itertools
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from ..clusters.clients import is_client
from ..model.errors import InputError, NbmemkitWarning
from ..model.units import parse_seconds
from ..probes.process import peak_mode
from . import budgeting, export, frontend
from .recorder import recorder
from .recording import Recording
from .session import Session

_Function = TypeVar("_Function", bound=Callable[..., Any])


def watch(
    label: str | None = None,
    *,
    client: Any = None,
    interval: float | str = 0.1,
    budget: int | str | None = None,
    save: str | os.PathLike[str] | None = None,
    live: bool | None = None,
) -> "Watch":
    """Record the memory of this process, its children and the Dask cluster: `with watch() as rec:`.

    Args:
        label: A title for the chart.
        client: The Dask client to follow. By default the current one, and any made inside the block.
        interval: Seconds between samples. On Linux, peaks between samples are kept all the same.
        budget: A size, or "auto" for just under the limit in force. When this process and its local children
            pass it, the block is stopped with `BudgetExceeded`.
        save: A file to write when the block ends; see `Recording.save`.
        live: Whether to show the curve. By default, in a notebook only.
    """
    if client is not None and not is_client(client):
        raise InputError(f"client= takes a distributed.Client, not a {type(client).__name__}.")
    peak_mode()
    details = {} if budget is None else {"budget": budgeting.checked_budget(budget)}
    return Watch(
        Session(
            None if label is None else str(label), parse_seconds(interval, "interval"), client, **details
        ),
        None if save is None else export.checked_path(save),
        frontend.current.is_notebook if live is None else live,
    )


class Watch:
    """The context manager that `watch` returns. It serves once."""

    def __init__(self, session: Session, save: os.PathLike[str] | None, live: bool) -> None:
        self._session = session
        self._save = save
        self._live = live
        self._recording: Recording | None = None
        self._view: frontend.View | None = None
        self._guard: budgeting.Guard | None = None

    def __enter__(self) -> Recording:
        if self._recording:
            raise InputError("A watch serves once; call watch() again for another recording.")
        self._recording = recording = Recording._start(self._session)
        if self._live:
            self._attempt("the curve could not be drawn", self._open_view)
        if "budget" in self._session.header.details:
            self._guard = budgeting.Guard(lambda: recording._sketch)
        return recording

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        recording, session = self._recording, self._session
        if recording is None or session.pid != os.getpid():  # a fork leaves the block too
            return
        if self._guard:
            self._guard.remove()
        try:
            if error is not None:
                recorder.error(error)
            recording._stop()
        finally:
            if self._view:
                self._attempt("the curve could not be drawn", self._view.finish)
        if path := self._save:
            self._attempt(f"{path} could not be saved", lambda: recording.save(path))
        if session.fault:
            warnings.warn(f"nbmemkit: {session.fault}.", NbmemkitWarning, stacklevel=2)

    def _open_view(self) -> None:
        assert self._recording
        self._view = frontend.current.view(self._recording)

    def _attempt(self, failure: str, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self._session.report(f"{failure} ({error!r})")


class Mark:
    """The context manager and decorator that `mark` returns."""

    _ids = itertools.count()

    def __init__(self, label: str | None) -> None:
        self._label = label
        self._open: list[int] = []

    def __enter__(self) -> None:
        self._open.append(next(self._ids))
        recorder.event("mark", label=self._label or "mark", id=self._open[-1])

    def __exit__(self, *_: object) -> None:
        recorder.event("mark-end", label=self._label or "mark", id=self._open.pop())

    def __call__(self, function: _Function) -> _Function:
        label = self._label or getattr(function, "__name__", None)

        async def marked_coroutine(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):
                return await function(*args, **kwargs)

        def marked(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):
                return function(*args, **kwargs)

        wrapper = marked_coroutine if inspect.iscoroutinefunction(function) else marked
        return cast("_Function", functools.wraps(function)(wrapper))


@overload
def mark(label: str | None = None) -> Mark: ...
@overload
def mark(label: _Function) -> _Function: ...
def mark(label: Any = None) -> Any:
    """Put a bracket on the curve: `with mark("load"):`, `@mark("load")` or `@mark`.

    Outside a watch it does nothing.
    """
    return Mark(None)(label) if callable(label) else Mark(None if label is None else str(label))
