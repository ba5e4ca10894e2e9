"""`mark`."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from ..model.events import MarkEnd, MarkStart
from .recorder import recorder

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Mark:
    """The context manager and decorator that `mark` returns."""

    _ids = itertools.count()

    def __init__(self, label: str | None) -> None:
        self._label = label
        self._open: list[int] = []

    def __enter__(self) -> None:
        self._open.append(number := next(self._ids))
        recorder.event(MarkStart(label=self._label or "mark", id=number))

    def __exit__(self, *_: object) -> None:
        recorder.event(MarkEnd(label=self._label or "mark", id=self._open.pop()))

    def __call__(self, function: _Function) -> _Function:
        """The wrapper is of the function's own kind, since a generator or a coroutine runs only after its call."""
        label = self._label or getattr(function, "__name__", None)

        def marked(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):
                return function(*args, **kwargs)

        def marked_generator(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):
                return (yield from function(*args, **kwargs))

        async def marked_coroutine(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):
                return await function(*args, **kwargs)

        async def marked_async_generator(*args: Any, **kwargs: Any) -> Any:
            with Mark(label):  # Python has no `yield from` for these
                generator = function(*args, **kwargs)
                step = generator.asend(None)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = generator.asend((yield item))
                    except BaseException as error:
                        step = generator.athrow(error)

        wrappers: list[tuple[Callable[[Any], object], Callable[..., Any]]] = [
            (inspect.isgeneratorfunction, marked_generator),
            (inspect.iscoroutinefunction, marked_coroutine),
            (inspect.isasyncgenfunction, marked_async_generator),
        ]
        wrapper = next((wrapper for is_of_kind, wrapper in wrappers if is_of_kind(function)), marked)
        return cast("_Function", functools.wraps(function)(wrapper))


@overload
def mark(label: str | None = None) -> Mark: ...
@overload
def mark(label: _Function) -> _Function: ...
def mark(label: Any = None) -> Any:
    """Put a bracket on the curve: `with mark("load"):`, `@mark("load")` or `@mark`.

    On a generator or a coroutine it covers the run, from the first step to the last. Outside a watch it does nothing.
    """
    return Mark(None)(label) if callable(label) else Mark(None if label is None else str(label))
