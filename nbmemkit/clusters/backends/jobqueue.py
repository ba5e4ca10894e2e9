"""Imports dask-jobqueue without its side effect.

It sets a handler that makes every later Ctrl-C exit the interpreter, and so also fails outside the main thread.
"""

import signal

_set_handler = signal.signal
signal.signal = lambda number, handler: None  # type: ignore[assignment]
try:
    import dask_jobqueue
finally:
    signal.signal = _set_handler

__all__ = ["dask_jobqueue"]
