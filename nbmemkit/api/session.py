"""One open journal, and what went wrong in keeping it."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ..record import home, journal, records
from ..record.headers import new_header
from ..record.records import Record
from . import frontend


class Session:
    sampled = True  # by our own sampler

    def __init__(self, label: str | None, interval: float, client: Any = None, **details: Any) -> None:
        self.client = client
        self.clusters: set[str] = set()  # schedulers' addresses
        self.automatic = False  # one cell's, inside the session of `%memwatch on`
        self._stopgap = False
        self.fault: str | None = None
        self.pid = os.getpid()
        self.header = new_header(label, interval, frontend.current.owner, details)

    def open(self) -> None:
        self.opened = clock = time.monotonic()
        try:
            self.path = home.new_path(self.header.id)
            self._journal = journal.create(self.path, self.header, clock)
        except OSError as error:
            self.report(f"cannot write in {home.folder()} ({error.strerror or error}); set NBMEMKIT_HOME")
            self._stopgap = True
            self.path = Path(tempfile.gettempdir(), f"nbmemkit-{self.header.id}.memrec")
            self._journal = journal.create(self.path, self.header, clock)

    def write(self, found: list[Record]) -> None:
        try:
            if found:
                self._journal.append(records.encode(found))
        except OSError as error:
            self.report(f"part of the recording could not be written ({error.strerror or error})")

    def hand_over(self, workers: list[int]) -> None:
        """These local processes measure themselves. For a session that another's sampler serves."""

    def report(self, fault: str) -> None:
        """Only the first fault is kept: the later ones tend to follow from it."""
        self.fault = self.fault or fault

    def close(self) -> None:
        self.write([records.end(time.monotonic())])
        self._journal.close()

    def discard_stopgap(self) -> None:
        """Nothing would ever prune a journal in the temporary folder."""
        if self._stopgap:
            self.path.unlink(missing_ok=True)
