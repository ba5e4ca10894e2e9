"""What this process's resident memory consists of. Also runs on workers."""

import gc
import mmap
import os
import sys
import threading
from contextlib import suppress
from typing import Any

from . import allocator
from .files import read_field
from .process import open_process

_PER_MODULE = 45 * 1024  # the heap that an imported module takes, on average over the scientific stack
_WINDOWS, _WINDOW = 64, 2048  # pages looked at in a buffer too large to look at whole
_PRESENT = bytes(byte >> 7 for byte in range(256))


def own_rss() -> int:
    probe = open_process(os.getpid(), "sampled")
    try:
        return (probe.read() or (0, 0))[0]
    finally:
        probe.close()


def settle() -> dict[str, int]:
    """Trim, collect, and trim again. What each step gives back tells what it was."""
    before = own_rss()
    allocator.trim()
    trimmed = min(own_rss(), before)
    gc.collect()
    allocator.trim()
    after = min(own_rss(), trimmed)
    return {"before": before, "allocator": before - trimmed, "garbage": trimmed - after, "after": after}


def take_stock(dask_worker: Any = None) -> dict[str, int]:
    """`settle`'s figures, counts of files and threads, and estimates of what no Python object holds."""
    import psutil

    process: Any = psutil.Process()
    stock = settle()
    stock.update(
        in_use=stock["after"] - allocator.untrimmable(),
        pid=os.getpid(),
        files=process.num_handles() if sys.platform == "win32" else process.num_fds(),
        threads=threading.active_count(),
        mapped=(read_field("/proc/self/status", "RssFile") or 0) * 1024,
        modules=len(sys.modules) * _PER_MODULE,
        native=_native_caches(),
    )
    if dask_worker:
        stock["managed"] = dask_results(dask_worker)[0]
    return stock


def dask_results(worker: Any) -> tuple[int, int]:
    """The bytes of a worker's results: (in memory, spilled)."""
    spilled = getattr(worker.data, "spilled_total", (0, 0))[0]
    return max(worker.state.nbytes - spilled, 0), spilled


def _native_caches() -> int:
    """The most that netCDF's chunk caches can hold for the files that xarray has open, plus GDAL's cache."""
    total = 0
    files = getattr(sys.modules.get("xarray.backends.file_manager"), "FILE_CACHE", {})
    with (
        suppress(Exception),
        sys.modules["xarray.backends.netCDF4_"].NETCDF4_PYTHON_LOCK,
    ):  # not loaded, or closed
        for file in [file for file in list(files.values()) if hasattr(file, "data_model")]:
            for variable in file.variables.values():
                if isinstance(variable.chunking(), list):
                    size = int(variable.size) * getattr(variable.dtype, "itemsize", 0)
                    total += min(variable.get_var_chunk_cache()[0], size)
    if gdal := sys.modules.get("osgeo.gdal"):
        total += gdal.GetCacheUsed()
    return total


def resident_share(address: int, size: int) -> float | None:
    """How much of a buffer is really in memory: zeros never written and a map never read are not."""
    first, pages = address // mmap.PAGESIZE, max(size // mmap.PAGESIZE, 1)
    stride = max(pages // _WINDOWS, _WINDOW)
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as table:
            starts = range(0, pages, stride)
            flags = b"".join(
                os.pread(table.fileno(), 8 * min(_WINDOW, pages - n), 8 * (first + n))[7::8] for n in starts
            )
    except OSError:
        return None
    return flags.translate(_PRESENT).count(1) / len(flags) if flags else None
