"""The resident size of one process, with its true peak since the last reading where Linux gives it."""

import functools
import mmap
import os
from contextlib import suppress
from typing import Protocol

from .files import nameless_file, read_field, read_stat, read_text

_PEAK_MODES = ("exact", "sampled", "psutil")


def peak_mode() -> str:
    mode = os.environ.get("NBMEMKIT_PEAKS") or "exact"
    if mode not in _PEAK_MODES:
        from ...model.errors import unknown

        raise unknown("NBMEMKIT_PEAKS mode", mode, _PEAK_MODES)
    return mode


def without_resets(mode: str) -> str:
    """The mode for a process whose high-water mark is not ours to reset."""
    return "sampled" if mode == "exact" else mode


@functools.cache
def has_proc(mode: str = "exact") -> bool:
    return mode != "psutil" and os.path.exists("/proc/self/status")


def read_activity(pid: int, mode: str) -> dict[str, int]:
    """`read`: bytes read from files so far. `reserved`: memory asked for, whether touched yet or not."""
    if not has_proc(mode):
        return {}
    read, reserved = read_field(f"/proc/{pid}/io", "rchar"), read_field(f"/proc/{pid}/status", "VmData")
    return {} if read is None or reserved is None else {"read": read, "reserved": reserved * 1024}


def read_reaped(pid: int) -> str:
    """Something that changes whenever the process collects a child that has ended: the children's page faults."""
    return "".join(read_stat(pid)[8:9])


class ProcessProbe(Protocol):
    @property
    def exact(self) -> bool:
        """Whether `read` now gives the true peak of each interval."""

    def read(self) -> tuple[int, int] | None:
        """(resident bytes, highest seen since the last reading), or None once the process has gone."""

    def close(self) -> None: ...


def open_process(pid: int, mode: str, erased: "ErasedPeaks | None" = None) -> ProcessProbe:
    """Raises OSError if there is no such process."""
    return _ProcProbe(pid, reset=mode == "exact", erased=erased) if has_proc(mode) else _PsutilProbe(pid)


class ErasedPeaks:
    """Lets a program and its sampler both reset its high-water mark: each leaves here the peaks that it erases."""

    def __init__(self, path: str, *, in_program: bool) -> None:
        self.in_program = in_program
        with open(path, "r+b") as file:
            self._slots = memoryview(mmap.mmap(file.fileno(), 16)).cast("q")

    @staticmethod
    def create() -> int:
        """A descriptor, by whose path in /proc both can open it."""
        descriptor = nameless_file()
        os.ftruncate(descriptor, 16)
        return descriptor

    def leave(self, peak: int) -> None:
        self._slots[self.in_program] = max(self._slots[self.in_program], peak)

    def take(self) -> int:
        peak, self._slots[not self.in_program] = self._slots[not self.in_program], 0
        return peak


class _ProcProbe:
    """Reads the kernel's high-water mark and resets it, so that each interval has its own.

    Two readers that both reset would erase each other's peaks, so only the holder of a lock on
    `clear_refs` resets, unless they share `ErasedPeaks`.
    Open files in /proc stay tied to their process, so a reused pid is never read.
    """

    def __init__(self, pid: int, *, reset: bool, erased: ErasedPeaks | None) -> None:
        self._erased = erased
        self._status = os.open(f"/proc/{pid}/status", os.O_RDONLY)
        self._clear_refs: int | None = None
        self._mark = 0
        self.exact = False
        if reset:
            with suppress(OSError):
                self._clear_refs = os.open(f"/proc/{pid}/clear_refs", os.O_WRONLY)

    def read(self) -> tuple[int, int] | None:
        try:
            status = os.pread(self._status, 16384, 0)
            rss = _kibibytes(status, b"VmRSS:")
        except (OSError, ValueError):  # gone, or a zombie
            return None
        if b"VmHWM:" not in status:  # as under gVisor
            return rss, rss
        mark = _kibibytes(status, b"VmHWM:")
        peak = mark if self.exact or mark != self._mark else rss
        self._mark = mark
        if self._clear_refs is not None and (mark > rss or not self.exact):
            if self._erased:
                self._erased.leave(peak)
            self.exact = self._reset(self._clear_refs)
        return rss, max(rss, peak, self._erased.take() if self._erased else 0)

    def _reset(self, clear_refs: int) -> bool:
        import fcntl

        try:
            if not (self._erased and self._erased.in_program):
                fcntl.flock(clear_refs, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(clear_refs, b"5")
        except OSError:
            return False
        return True

    def close(self) -> None:
        import fcntl

        os.close(self._status)
        if self._clear_refs is not None:
            fcntl.flock(self._clear_refs, fcntl.LOCK_UN)  # a fork may hold a copy of the descriptor
            os.close(self._clear_refs)


def _kibibytes(status: bytes, field: bytes) -> int:
    start = status.index(field) + len(field)
    return int(status[start : status.index(b"kB", start)]) * 1024


class _PsutilProbe:
    exact = False

    def __init__(self, pid: int) -> None:
        import psutil

        try:
            self._process = psutil.Process(pid)
        except psutil.Error as error:
            raise ProcessLookupError(pid) from error

    def read(self) -> tuple[int, int] | None:
        import psutil

        try:
            rss = self._process.memory_info().rss if self._process.is_running() else 0
        except psutil.Error:
            return None
        return (rss, rss) if rss else None

    def close(self) -> None:
        pass


def read_size(pid: int) -> int:
    """The resident size alone, from /proc; 0 once it has gone."""
    return int((read_text(f"/proc/{pid}/statm") or "0 0").split()[1]) * mmap.PAGESIZE


def rss_of(probe: ProcessProbe) -> int:
    """0 once the process has gone."""
    return (probe.read() or (0, 0))[0]


def own_rss() -> int:
    probe = open_process(os.getpid(), "sampled")
    try:
        return rss_of(probe)
    finally:
        probe.close()
