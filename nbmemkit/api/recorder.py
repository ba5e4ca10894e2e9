"""This process's one recorder: it feeds every open session from one sampler and the Dask clusters."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..clusters.clients import ClientHooks, current_client
from ..probes.process import peak_mode
from ..record import home, records
from ..record.headers import main_fields
from ..record.remote import RemoteSampler
from . import frontend
from .followers import Followers
from .session import Session

_POLL, _IDLE_POLL = 0.3, 0.8
_PRUNE_SPACING = 600.0
_TOO_QUICK_FOR_A_TASK = 0.025  # under `%memwatch on`, such a cell leaves the workers to the enclosing watch
_SYNC_SPACING = 0.002  # a mark in a tight loop must not wait for the sampler each time


class Recorder:
    def __init__(self) -> None:
        self._hooks = ClientHooks(self._client_started, self._client_closing)
        self._sampler: RemoteSampler | None = None
        self._prune_at = 0.0
        self._reset()

    def _reset(self) -> None:
        self.sessions: list[Session] = []
        self._followers = Followers(self.sessions)
        self._lock = threading.RLock()
        self._poller: threading.Thread | None = None
        self._workers: list[int] = []
        self._mode = "exact"
        self._synced = self._heard = 0.0

    def open(self, session: Session) -> None:
        """Raises OSError if no journal can be made. Any other fault is left in the session."""
        with self._lock:
            if not self.sessions:
                self._mode = peak_mode()
            with self._guard(session):
                self._revive_sampler(session)
            session.open()
            if time.monotonic() > self._prune_at:
                self._prune_at = time.monotonic() + _PRUNE_SPACING
                home.prune()
            self.sessions.append(session)
            self._hooks.install()
            with self._guard(session):
                self._followers.follow(
                    session.client or current_client(), self._mode, wait=not session.automatic
                )
            with self._guard(session):
                self._start_sampling(session)
            if self._poller is None:
                self._poller = threading.Thread(target=self._poll, name="nbmemkit-recorder", daemon=True)
                self._poller.start()

    def close(self, session: Session) -> None:
        with self._lock:
            if session not in self.sessions:  # closed at exit, or this is a fork
                return
            try:
                with self._guard(session):
                    self._revive_sampler()
                    self._command("close", path=str(session.path))
                with self._guard(session):
                    if not session.automatic or time.monotonic() > session.opened + _TOO_QUICK_FOR_A_TASK:
                        self._followers.follow(session.client or current_client(), self._mode)
                        self._followers.flush(leaving=session)
            finally:  # also after a second interrupt
                self.sessions.remove(session)
                session.close()
                self._followers.forget_unwanted()
                if not self.sessions:
                    self._hooks.remove()

    def event(self, kind: str, **details: Any) -> None:
        """Note a boundary. The sampler reads first, so that a peak falls on the right side of it."""
        if not self.sessions:
            return
        with self._lock, self._guard():
            self._hooks.install()
            if time.monotonic() > self._synced + _SYNC_SPACING:
                self._command("tick")
                self._synced = time.monotonic()
            found = [records.event(time.monotonic(), kind, **details)]
            for session in self.sessions:
                session.write(found)

    def error(self, error: BaseException) -> None:
        """Only a refused allocation's message is kept: others may hold the user's data."""
        refused = {"refused": str(error)[:200]} if isinstance(error, MemoryError) else {}
        self.event("error", type=type(error).__name__, **refused)

    def catch_up(self) -> None:
        """Bring the open journals up to this moment."""
        with self._lock, self._guard():
            self._command("tick")
            self._followers.flush()

    @contextmanager
    def _guard(self, session: Session | None = None) -> Iterator[None]:
        """A fault of ours becomes one warning when the watch ends, and the user's code goes on."""
        try:
            yield
        except Exception as error:
            for affected in [session] if session else self.sessions:
                affected.report(f"the recording is incomplete ({error!r})")

    def _command(self, name: str, **arguments: Any) -> None:
        if self._sampler:
            try:
                self._sampler.call(name, **arguments)
                self._heard = time.monotonic()
            except OSError:
                self._sampler.stop()  # to be replaced at the next poll

    def _start_sampling(self, session: Session) -> None:
        if not session.sampled:
            return
        main = main_fields(frontend.current.process_name)
        self._workers = self._followers.local_pids
        request = {
            "path": str(session.path),
            "interval": session.header.interval,
            "budget": session.header.details.get("budget"),
        }
        self._command("open", mode=self._mode, main=main, workers=self._workers, **request)

    def _revive_sampler(self, *coming: Session) -> None:
        if not any(session.sampled for session in (*self.sessions, *coming)):
            return
        if self._sampler and self._sampler.alive:
            self._heard = time.monotonic()
            return
        if self._sampler:
            self._sampler.stop()
        self._sampler = RemoteSampler()
        self._sampler.call("tick")
        now = time.monotonic()
        for session in [session for session in self.sessions if session.sampled]:
            session.report("the sampler process ended and was started again, which left a gap")
            session.write([records.event(now, "gap", since=round(now - self._heard, 5))])
            self._start_sampling(session)

    def _poll(self) -> None:
        pause = _POLL
        while True:
            time.sleep(pause)
            asked = []
            with self._lock, self._guard():
                if not self.sessions:
                    self._poller = None
                    return
                pause = self._pause()
                self._hooks.install()
                self._revive_sampler()
                self._followers.follow(current_client(), self._mode, wait=False)
                asked = self._followers.poll()
            for link in asked:
                link.wait(_POLL)
            with self._lock, self._guard():
                self._followers.collect()
                self._hand_over_workers()

    def _pause(self) -> float:
        """Waking up is most of what we cost. From importing Dask to a running cluster takes over a second."""
        shortest = min(session.header.interval for session in self.sessions)
        return min(max(shortest, _POLL), _IDLE_POLL) if "dask" in sys.modules else _IDLE_POLL

    def _hand_over_workers(self) -> None:
        if (workers := self._followers.local_pids) != self._workers:
            self._workers = workers
            self._command("leave_alone", workers=workers)
            for session in self.sessions:
                session.hand_over(workers)

    def _client_started(self, client: Any) -> None:
        with self._lock, self._guard():
            self._followers.follow(client, self._mode)
            self._hand_over_workers()

    def _client_closing(self, client: Any) -> None:
        with self._lock, self._guard():
            self._followers.release(client)

    def _at_exit(self) -> None:
        for session in self.sessions[::-1]:
            self.close(session)
        if self._sampler:
            self._sampler.stop()

    def _in_fork(self) -> None:
        if self._sampler:
            self._sampler.disown()
        self._sampler = None
        self._hooks.remove()
        self._reset()


recorder = Recorder()
atexit.register(recorder._at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=recorder._in_fork)
