"""Which line leaves memory behind, by tracemalloc."""

import gc
import linecache
import tracemalloc
from collections import Counter
from collections.abc import Callable

from ..user_files import is_users_file


def leaking_line(action: Callable[[], object], leak: float) -> tuple[int, int, str] | None:
    """(bytes, number, text) of the user's line that allocated most of the `leak` that `action` leaves behind.

    A line that leaves much more than that has replaced what it left the time before.
    """
    __tracebackhide__ = True
    if tracemalloc.is_tracing():  # someone else's trace, which ours would end
        action()
        return None
    tracemalloc.start(12)
    try:
        action()
        gc.collect()
        traces = tracemalloc.take_snapshot().statistics("traceback")
    finally:
        tracemalloc.stop()
    sizes = Counter[tuple[str, int]]()
    for trace in traces:
        if own := [frame for frame in trace.traceback if is_users_file(frame.filename)]:
            sizes[own[-1].filename, own[-1].lineno] += trace.size
    if not sizes:
        return None
    (file, number), size = max(sizes.items(), key=lambda pair: (pair[1] <= 1.5 * leak, pair[1]))
    return size, number, linecache.getline(file, number).strip()
