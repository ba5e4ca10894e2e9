"""The program of a process that does nothing but run a `LineMeter` for a worker."""

import os
import sys
import time

from ..journal import records
from ..model.events import Rose
from .line_meter import LineMeter

_AFTER_A_DEATH = 5.0  # for the nanny to read our output


def serve(pid: int, memory: int, layout: dict[str, int], source: str) -> None:
    """Each line of the input names a method to call. The output has our pid, and then the events."""

    def write(event: Rose) -> None:
        event.source = source
        os.write(1, records.encode([records.event(event)]))

    meter = LineMeter(pid, memory, layout, write, is_worker=True)
    meter.start_over()
    os.write(1, b"%d\n" % os.getpid())
    for order in sys.stdin.buffer:
        if order == b"end\n":
            os._exit(0)
        getattr(meter, order.decode().strip())()
    time.sleep(_AFTER_A_DEATH)
    os._exit(0)
