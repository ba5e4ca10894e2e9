"""Finds a notebook's latest journal, and tells one that is finished from one whose process died."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..model.errors import InputError
from ..model.events import Died
from ..model.timeline import Header, Timeline
from ..probes.system.identity import birth
from ..probes.system.node import host_name
from . import home, memrec, records

_RECENT = 200  # a watch that encloses others is older than them, but not by more than this many, as a rule
_SILENCE = 120.0  # on another host, a journal that has not grown for this long is dead


def is_gone(header: Header, path: Path) -> bool:
    if header.host != host_name():
        return time.time() - path.stat().st_mtime > _SILENCE + header.interval
    return "born" in header.details and birth(header.details["pid"]) != header.details["born"]


def refresh(reader: memrec.Reader) -> Timeline:
    """Also notes a death that the sampler could not, having died in the same instant."""
    gone = is_gone(reader.timeline.header, reader.path)
    timeline = reader.refresh()
    if gone and timeline.end is None and not timeline.events(Died):
        timeline.add_event(Died(time=timeline.duration))
    return timeline


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - 4096, 0))
        return file.read()


def _has_line(path: Path, kind: str) -> bool:
    """Of the kinds that come last."""
    return f'\n["{kind}",'.encode() in _tail(path)


def _died(path: Path) -> bool:
    return not _has_line(path, "end") and is_gone(memrec.Reader(path).timeline.header, path)


def is_over(path: Path) -> bool:
    """Told without reading the whole journal."""
    return _has_line(path, "end") or _died(path)


def latest(owner: str | None, host: str | None, skip: Collection[str] = ()) -> Path | None:
    """Of watches that died together the innermost; otherwise the one that was written last."""
    written: dict[Path, float] = {}
    for path in [home.path_of(name) for name in home.ids(owner, host) if name not in skip][:_RECENT]:
        with suppress(OSError, InputError):  # pruned meanwhile, or cut inside its header
            if not written and _died(path):
                return path
            written[path] = path.stat().st_mtime
    return max(written, key=lambda path: written[path], default=None)


def unreported_death(owner: str) -> bool:
    """True once for each death."""
    with suppress(OSError, InputError):
        path = latest(owner, host_name())
        if path and _died(path) and not _has_line(path, "reported"):
            add_note(path, "reported")
            return True
    return False


def unseen_death(owner: str) -> Path | None:
    """The innermost watch of the latest death, unless that has been shown."""
    for path in map(home.path_of, home.ids(owner)):
        with suppress(OSError, InputError):
            if _died(path):
                return None if _has_line(path, "seen") else path
    return None


def add_note(path: Path, kind: Literal["reported", "seen"]) -> None:
    """The file keeps its time, by which journals are ordered and those of other hosts are known to be dead."""
    before = path.stat()
    appender = records.Appender(str(path))
    appender.append(b"\n" + records.encode([[kind, 0]]))
    appender.close()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cells_of_dead_kernel(owner: str) -> Path | None:
    """The journal of all the previous kernel's cells, if that kernel died."""
    own = os.getpid(), birth(os.getpid())
    for path in map(home.path_of, home.ids(owner)):
        with suppress(OSError, InputError):
            details = memrec.Reader(path).timeline.header.details
            if details.get("kind") == "cells" and (details.get("pid"), details.get("born")) != own:
                return path if _died(path) else None
    return None
