"""Stops the watched code when the sampler signals that its budget is passed."""

import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..model.errors import BudgetExceeded, InputError
from ..model.timeline import Timeline
from ..model.units import MiB, format_size, parse_size
from ..probes.limits import memory_limit
from . import frontend

_AUTO_SHARE = 0.85  # the rest is for Jupyter's server, and for what comes between two looks
_BOOKKEEPING = {f"{__package__}.{name}" for name in ("recorder", "recording", "watching", "budgeting")}
_EVENT_LOOPS = ("asyncio", "selectors", "tornado", "zmq", "ipykernel")


def checked_budget(budget: int | str) -> int:
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        raise InputError("A budget needs a signal to stop the code, so the main thread of Linux or macOS.")
    return int(memory_limit().amount * _AUTO_SHARE) if budget == "auto" else parse_size(budget, "budget")


class Guard:
    """The signal is SIGURG, which does nothing where there is no handler, so a late one is harmless."""

    def __init__(self, read: Callable[[], Timeline]) -> None:
        self._read = read
        self._answered = 0
        self._outer: Any = signal.signal(signal.SIGURG, self._on_signal)

    def remove(self) -> None:
        signal.signal(signal.SIGURG, self._outer or signal.SIG_DFL)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        if frame is None or not _can_stop(frame):
            return  # the sampler signals again
        timeline = self._read()
        passings = timeline.events("over-budget")
        if len(passings) > self._answered:
            self._answered = len(passings)
            raise BudgetExceeded(
                _explain(passings[-1].details["size"], timeline.header.details["budget"], frame)
            )
        if callable(self._outer):
            self._outer(number, frame)


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _can_stop(frame: FrameType) -> bool:
    """Only inside the user's code: not in our own bookkeeping, nor in the kernel's between statements."""
    stack = [(_module(outer), outer.f_code.co_name) for outer in _stack(frame)]
    if any(module in _BOOKKEEPING and not function.startswith("marked") for module, function in stack):
        return False
    if not any(module.startswith(("IPython", "ipykernel")) for module, _ in stack):
        return not _module(frame).startswith("asyncio")
    in_a_statement = any(function == "run_code" for _, function in stack)
    return in_a_statement and not _module(frame).startswith(_EVENT_LOOPS)


def _explain(size: int, budget: int, frame: FrameType) -> str:
    from ..diagnose.holdings.account import measure_objects

    keepings = frontend.current.keepings(frame.f_globals)
    variables = dict(keepings.variables)
    for outer in _stack(frame):
        if outer.f_locals is not outer.f_globals and _module(outer) in ("__main__", _module(frame)):
            variables |= {f"{name} (in {outer.f_code.co_name})": v for name, v in outer.f_locals.items()}
    holdings = measure_objects(keepings._replace(variables=variables)).variables
    sizes = sorted(((holding.size, name) for name, holding in holdings.items()), reverse=True)[:3]
    largest = ", ".join(f"{name} {format_size(held)}" for held, name in sizes if held >= MiB)
    return (
        f"Stopped at {format_size(size)}, over the budget of {format_size(budget)}. Your data is intact. "
        f"The largest variables: {largest or 'none of 1 MiB'}. `del` what you can spare, then %memfree."
    )
