"""Tells a process from a later one with the same pid, and learns how one ended."""

import os
import time

from ...model.events import Died
from .files import read_stat, read_text

_STATE, _START_TIME, _EXIT_CODE = 0, 19, 49  # among the fields of /proc/PID/stat that follow the name


def birth(pid: int) -> str | None:
    """Something that only this process has; None if it is not running."""
    if os.path.exists("/proc/self/stat"):
        fields = read_stat(pid)
        boot = (read_text("/proc/sys/kernel/random/boot_id") or "").strip()
        return f"{boot}/{fields[_START_TIME]}" if fields and fields[_STATE] != "Z" else None
    import psutil

    try:
        return f"{psutil.Process(pid).create_time():.0f}"
    except psutil.Error:
        return None


class Ending:
    """Linux shows a dead process's status until its parent collects it, which often leaves time to look."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        try:
            self._stat: int | None = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        except OSError:
            self._stat = None

    def is_over(self, within: float = 0.0) -> bool:
        deadline = time.monotonic() + within
        while self._is_running():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def _is_running(self) -> bool:
        if self._stat is None:
            return birth(self._pid) is not None
        return self._field(_STATE) not in (b"", b"Z", b"X")

    def _field(self, index: int) -> bytes:
        try:
            return (
                b""
                if self._stat is None
                else os.pread(self._stat, 4096, 0).rpartition(b")")[2].split()[index]
            )
        except (OSError, IndexError):
            return b""

    def read(self) -> Died | None:
        """None if it is too late to know."""
        code = int(self._field(_EXIT_CODE) or 0)
        return Died(signal=code & 0x7F) if code & 0x7F else Died(status=code >> 8) if code else None
