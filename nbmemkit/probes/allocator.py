"""glibc's allocator, which keeps freed memory for later use."""

import ctypes
import functools
from typing import Any

_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


@functools.cache
def _glibc() -> Any:
    try:
        library = ctypes.CDLL("libc.so.6")
    except OSError:
        return None
    return library if hasattr(library, "malloc_trim") else None


def is_glibc() -> bool:
    return _glibc() is not None


def trim() -> None:
    """Give the system back all the free pages, wherever in the heap they lie. Off glibc it does nothing."""
    if glibc := _glibc():
        glibc.malloc_trim(ctypes.c_size_t(0))


def set_threshold(variable: str, size: int) -> None:
    """Change, from now on, what this variable set at start-up."""
    if glibc := _glibc():
        glibc.mallopt(_OPTIONS[variable], size)
