"""Dataclasses as the plain data of an `Payload` event, and back."""

from typing import Any, TypeVar

from .code import Code
from .events import CellCode, Payload
from .timeline import Timeline

_Data = TypeVar("_Data")


def plain(data: object) -> Any:
    import msgspec

    return msgspec.to_builtins(data)


def restore(event: Payload, kind: type[_Data]) -> _Data | None:
    """None if the journal's line is damaged."""
    import msgspec

    try:
        return msgspec.convert(event.data, kind)
    except (msgspec.ValidationError, IndexError):
        return None


def code_at(timeline: Timeline, time: float) -> Code | None:
    earlier = [event for event in timeline.events(CellCode) if event.time <= time]
    return restore(earlier[-1], Code) if earlier else None
