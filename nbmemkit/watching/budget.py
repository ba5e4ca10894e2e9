"""Stops the watched code when the sampler signals that its budget is passed."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from ..model.errors import BudgetExceeded, InputError
from ..model.events import OverBudget
from ..model.timeline import Timeline
from ..model.units import MiB, count, format_size, parse_size
from ..probes.system.limits import memory_limit
from .recorder import recorder
from .started_work import AsyncioTasks, PoolQueues, running_loop

_AUTO_SHARE = 0.85  # the rest is for Jupyter's server, and for what comes between two looks
_EVENT_LOOPS = ("asyncio", "tornado", "zmq", "ipykernel")


def checked_budget(budget: int | str) -> int:
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        raise InputError(
            "A budget stops the code with a signal. That works only in a program's main thread, on Linux or "
            "macOS."
        )
    return int(memory_limit().amount * _AUTO_SHARE) if budget == "auto" else parse_size(budget, "budget")


class _Stop(BaseException):
    """For code that caught `BudgetExceeded` and grew on. `except Exception` lets this one through."""


class Guard:
    """The signal is SIGURG, which does nothing where there is no handler, so a late one is harmless.

    `largest` gives the sizes of the variables that are in reach of some frames, the innermost first.
    """

    def __init__(
        self,
        read: Callable[[], Timeline],
        largest: Callable[[list[FrameType]], Mapping[str, float]],
        name: str,
    ) -> None:
        self._read, self._largest, self._name = read, largest, name
        self._answered = 0
        self._message = ""
        self._stop: _Stop | None = None
        self._cancelled = False
        self._active = True
        self._pools, self._tasks = PoolQueues(), AsyncioTasks()
        self._outer: Any = signal.signal(signal.SIGURG, self._on_signal)

    def remove(self, error: BaseException | None) -> None:
        signal.signal(signal.SIGURG, self._outer or signal.SIG_DFL)
        self._active = False
        if self._answered and error:
            self._pools.cancel()
            self._tasks.cancel(self._tasks.new())
        self._pools.forget()
        self._tasks.forget()

    def as_budget_error(self, error: BaseException | None) -> BudgetExceeded | None:
        """What the user is to see, if `error` is one of our other means of stopping the code."""
        ours = error is self._stop or (self._cancelled and isinstance(error, asyncio.CancelledError))
        if isinstance(error, BaseExceptionGroup) and self._answered:  # from a TaskGroup
            ours = error.split((BudgetExceeded, _Stop))[1] is None
        return BudgetExceeded(self._message).with_traceback(error.__traceback__) if error and ours else None

    def unheeded(self, timeline: Timeline) -> str | None:
        """For a watch that did not end in `BudgetExceeded`: what to say, if the budget was passed all the same."""
        if not (passings := timeline.events(OverBudget)):
            return None
        worst = max(passings, key=lambda event: event.size)
        outcome = (
            "The code was interrupted, but caught the error and went on, so its results may be incomplete"
            if self._answered
            else "The code ended before it could be stopped"
        )
        return (
            f"the budget of {format_size(timeline.header.details['budget'])} was passed, at "
            f"{format_size(worst.size)}. {outcome}. {self._whose(worst)}"
        )

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        stack = _stack(frame)
        if not stack or _is_our_work(stack):
            return  # the sampler signals again
        timeline = recorder.aside(self._read)
        passings = timeline.events(OverBudget)
        if len(passings) == self._answered:
            if callable(self._outer):
                self._outer(number, frame)
            return
        loop = running_loop()
        task = loop and asyncio.current_task(loop)
        in_new_task = task in self._tasks.new()
        waiting = self._tasks.waiting() if task is None else []
        if not (waiting or _can_raise(stack, in_new_task)):
            return
        insist = self._answered > 0 and passings[-1].again
        self._answered = len(passings)
        self._pools.cancel()
        self._message = self._explain(passings[-1], timeline.header.details["budget"], stack)
        if loop and waiting:
            loop.call_soon_threadsafe(self._cancel, waiting)
            return
        if task and in_new_task:
            task.add_done_callback(self._stop_the_others)
        self._stop = _Stop(self._message) if insist else self._stop
        raise self._stop if self._stop and insist else BudgetExceeded(self._message)

    def _cancel(self, tasks: list["asyncio.Task[Any]"]) -> None:
        if self._active:
            self._cancelled = True
            self._tasks.cancel(tasks)

    def _stop_the_others(self, ended: "asyncio.Task[Any]") -> None:
        """`gather` leaves them running when one fails."""
        if not ended.cancelled() and isinstance(ended.exception(), BudgetExceeded | _Stop):
            self._cancel(self._tasks.new())

    def _whose(self, passing: OverBudget) -> str:
        parts = [f"The {self._name} held {format_size(passing.main)}"]
        if passing.workers:
            parts.append(f"the local Dask workers held {format_size(passing.workers)}")
        if passing.children >= 32 * MiB:
            children = count(passing.processes, "other process")
            parts.append(f"{children} that it started, as a pool does, held {format_size(passing.children)}")
        return ", and ".join(parts)

    def _explain(self, passing: OverBudget, budget: int, stack: list[FrameType]) -> str:
        most = max(passing.main, passing.workers, passing.children)
        if most == passing.main:
            sizes = sorted(((size, name) for name, size in self._largest(stack).items()), reverse=True)[:3]
            largest = ", ".join(f"{name} {format_size(held)}" for held, name in sizes if held >= MiB)
            advice = (
                f"The largest variables: {largest or 'all under 1 MiB'}. Delete what you can spare with `del`, "
                "and then run %memfree."
            )
        elif most == passing.workers:
            advice = "Start fewer or smaller workers, or release the results that they hold."
        else:
            advice = "Use fewer processes at a time, or give each less work."
        return (
            f"Stopped at {format_size(max(passing.size, passing.main))}, over the budget of {format_size(budget)}. "
            f"{self._whose(passing)}. Your data is intact. {advice}"
        )


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_our_work(stack: list[FrameType]) -> bool:
    """Bookkeeping, which an error would leave half done, or `%memfree` and `%memwhy`, which are the way out.

    The user's code never runs below these frames.
    """
    return any(
        _module(frame).startswith((f"{__package__}.", "nbmemkit.api.accounting"))
        or (_module(frame).startswith("nbmemkit.") and frame.f_code.co_name in ("__enter__", "__exit__"))
        for frame in stack
    )


def _can_raise(stack: list[FrameType], in_new_task: bool) -> bool:
    """Only inside the user's code: not in an event loop's own, nor in the kernel's, such as showing an error."""
    if not any(_module(frame).startswith(("IPython", "ipykernel")) for frame in stack):
        return not _module(stack[0]).startswith("asyncio")
    running = {frame.f_code.co_name for frame in stack}
    in_a_statement = in_new_task or ("run_code" in running and "showtraceback" not in running)
    return in_a_statement and not _module(stack[0]).startswith(_EVENT_LOOPS)
