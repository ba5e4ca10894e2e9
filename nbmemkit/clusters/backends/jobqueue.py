"""Imports dask-jobqueue without its side effect: it makes every later Ctrl-C exit the interpreter."""

import signal

_handler = signal.getsignal(signal.SIGINT)
import dask_jobqueue  # noqa: E402

if signal.getsignal(signal.SIGINT) is not _handler:
    signal.signal(signal.SIGINT, _handler)

__all__ = ["dask_jobqueue"]
