"""Run a command, and record the memory of its whole process tree.

Streams, signals and the exit status pass through; 126 and 127 mean that the command could not be run, as in
a shell. The summary goes to standard error. A Python script's Dask workers are recorded on any node.
"""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..model.errors import InputError, NbmemkitError
from ..model.units import parse_seconds
from ..probes.limits import JOB_VARIABLES
from ..probes.process import peak_mode
from ..probes.residence import own_rss
from ..record import records
from ..record.headers import main_fields
from ..record.sampler import Sampler
from . import output

_SET_CHILD_SUBREAPER = 36


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    output.add_options(parser)
    parser.add_argument("--interval", metavar="TIME", default=0.1, help="time between samples (0.1 s)")
    parser.add_argument("command", metavar="COMMAND", nargs=REMAINDER, help="the program and its arguments")


def main(arguments: Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command or sys.platform == "win32":
        raise InputError("Give a command to run, on Linux or macOS: nbmemkit run -- python script.py")
    interval, mode, path = (
        parse_seconds(arguments.interval, "--interval"),
        peak_mode(),
        output.checked_path(arguments.output),
    )
    label = arguments.label or shlex.join(map(os.path.basename, command[:2]))  # later words may be secrets
    journal = output.create(path, label, interval, "run")
    with suppress(OSError, AttributeError):  # so that a child whose parent ends stays in our tree
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.NamedTemporaryFile("r", prefix="nbmemkit-") as workers:
        started = time.monotonic()
        try:
            child = subprocess.Popen(command, env=_environment(path, workers.name, interval), close_fds=False)
        except OSError as error:
            path.unlink()
            print(f"nbmemkit run: {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        _forward_signals(child)
        sampler = Sampler(child.pid, root=os.getpid(), since=started)
        with suppress(OSError):  # it has already ended
            sampler.open(str(path), interval, mode, main_fields(os.path.basename(command[0])), [], None)
        largest = _follow(child, sampler, workers)
    status = child.returncode
    if status < 0 and -status not in (signal.SIGINT, signal.SIGPIPE):
        sampler.note_death({"signal": -status})
    with suppress(OSError, NbmemkitError):  # whatever befalls the recording, the status is the command's
        journal.append(records.encode([*_unseen(largest, sampler.highest), records.end(time.monotonic())]))
        if time.monotonic() < started + 2 * interval:
            print("nbmemkit: the command ended too soon to be measured well.", file=sys.stderr)
        output.summarise(path, as_json=arguments.json, file=sys.stderr)
    return _pass_on(status)


def _environment(journal: Path, workers: str, interval: float) -> dict[str, str]:
    here = Path(__file__).parent
    invitation = {
        "journal": str(journal),
        "workers": workers,
        "interval": interval,
        "package": str(here.parents[1]),
        "job_variables": JOB_VARIABLES,
        "place": [os.uname()[1], *map(os.environ.get, JOB_VARIABLES)],
    }
    search = os.pathsep.join(filter(None, [str(here / "inject"), os.environ.get("PYTHONPATH")]))
    inherited = {name: value for name, value in os.environ.items() if name != "__DASK_PARENT_PID"}
    return {**inherited, "PYTHONPATH": search, "NBMEMKIT_RUN": json.dumps(invitation)}


def _forward_signals(child: "subprocess.Popen[bytes]") -> None:
    def forward(number: int, _: object) -> None:
        typed = number in (signal.SIGINT, signal.SIGQUIT) and _in_the_foreground()  # it got that one too
        if not typed and child.returncode is None:
            os.kill(child.pid, number)

    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2"):
        signal.signal(getattr(signal, f"SIG{name}"), forward)


def _in_the_foreground() -> bool:
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _follow(child: "subprocess.Popen[bytes]", sampler: Sampler, workers: IO[str]) -> int:
    """Until the command ends. Returns the system's figure for the largest process that has ended."""
    largest = 0
    while child.returncode is None:
        pid, status, usage = os.wait4(-1, os.WNOHANG)
        if pid:
            largest = max(largest, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
            continue
        time.sleep(min(max(sampler.due - time.monotonic(), 0), 0.1))
        if time.monotonic() >= sampler.due:
            if pids := workers.read().split():
                sampler.leave_alone(list(map(int, pids)))
            sampler.tick()
    return largest


def _unseen(largest: int, seen: int) -> list[Any]:
    """A peak that came and went between two samples, with its process. Only its height is known."""
    if largest < 1.02 * max(seen, own_rss()):  # a child starts as large as we are
        return []
    source = records.source("unseen", "child", "a short-lived process")
    return [source, records.sample(time.monotonic(), "unseen", {"rss": largest})]


def _pass_on(status: int) -> int:
    """End as the command did, by the same signal if by one."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
