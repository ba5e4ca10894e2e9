"""The sampler process: it measures its parent's family and appends to every open journal.

A thread would be blind while a C call holds the GIL, and would die with the kernel. Commands come as
JSON lines on standard input; each is answered with its number. `remote.py` is the other end.
"""

import json
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from . import records
from .family import Family
from .meters import HostMeter
from .records import Appender, Record

_PARENT_CHECK = 0.5


class Sampler:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._journals: dict[str, tuple[Appender, float]] = {}
        self._meters: tuple[Family, HostMeter] | None = None
        self._written = 0.0
        self._failing = False
        self.due = float("inf")

    def open(self, path: str, interval: float, mode: str, main: dict[str, Any], workers: list[int]) -> None:
        self.tick()  # what happened until now belongs to the journals that are already open
        self._journals[path] = Appender(path), interval
        family, host = self._meters = self._meters or (Family(self._pid, mode, main), HostMeter(mode))
        family.leave_alone(workers)
        family.declare_again()
        self._write(host.sources())
        self.tick(force=True)

    def close(self, path: str) -> None:
        self.tick(force=True)
        if path in self._journals:
            self._journals.pop(path)[0].close()
        if self._meters and not self._journals:
            self._meters[0].close()
            self._meters, self.due = None, float("inf")

    def leave_alone(self, workers: list[int]) -> None:
        if self._meters:
            self.tick()
            self._meters[0].leave_alone(workers)

    def tick(self, *, force: bool = False) -> None:
        if self._meters and self._journals:
            now = time.monotonic()
            self.due = now + min(interval for _, interval in self._journals.values())
            self._write([record for meter in self._meters for record in meter.read(now, force=force)])

    def _write(self, found: list[Record]) -> None:
        now = time.monotonic()
        if self._failing:
            found.insert(0, records.event(now, "gap", since=round(now - self._written, 5)))
        lines = records.encode(found)
        self._failing = False
        for journal, _ in self._journals.values():
            try:
                journal.append(lines)
            except OSError:
                self._failing = True
        if not self._failing:
            self._written = now


def main() -> None:
    parent = int(sys.argv[1])
    sampler = Sampler(parent)
    commands: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    # A fork of the parent can keep our input open, so its end is not the only sign of the parent's.
    while sys.platform == "win32" or os.getppid() == parent:
        try:
            line = commands.get(timeout=min(max(sampler.due - time.monotonic(), 0), _PARENT_CHECK))
        except queue.Empty:
            if time.monotonic() >= sampler.due:
                sampler.tick()
            continue
        if not line:
            break
        number, name, arguments = json.loads(line)
        getattr(sampler, name)(**arguments)
        with suppress(OSError):
            os.write(1, b"%d\n" % number)
    sampler.tick(force=True)
    os._exit(0)  # the thread may be blocked in a read


def _read_commands(commands: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        commands.put(line)
    commands.put(b"")
