"""Starts the sampler process and sends it commands."""

import os
import select
import subprocess
import sys
import time
from typing import Any

from . import records

_PATIENCE = 5.0
# Without `site` it starts sooner and is smaller. It gets our import path, for psutil's sake.
_PROGRAM = "import sys; sys.path += sys.argv[2:]; from nbmemkit.record.sampler import main; main()"


class RemoteSampler:
    """Not thread-safe. Every method raises OSError if the process has died or does not answer."""

    def __init__(self) -> None:
        home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-I", "-c", _PROGRAM, str(os.getpid()), home, *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # out of reach of the kernel's interrupts
        )
        assert self._process.stdin
        assert self._process.stdout
        self._commands, self._answers = self._process.stdin, self._process.stdout
        self._sent = 0

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, command: str, **arguments: Any) -> None:
        """Returns when the sampler has carried the command out."""
        self._sent += 1
        self._commands.write(records.encode([[self._sent, command, arguments]]))
        deadline = time.monotonic() + _PATIENCE
        answers = b""  # an interrupted call leaves its answer to the next
        while answers.split()[-1:] != [b"%d" % self._sent]:
            self._await_answer(deadline)
            if not (more := self._answers.read(4096)):
                raise OSError("the sampler process has ended")
            answers += more

    def _await_answer(self, deadline: float) -> None:
        if sys.platform != "win32":
            poller = select.poll()
            poller.register(self._answers, select.POLLIN)
            if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                raise TimeoutError("the sampler process does not answer")

    def disown(self) -> None:
        """For a fork, which must neither command its parent's sampler nor keep it alive."""
        self._commands.close()
        self._answers.close()
        self._process.returncode = 0

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.disown()
