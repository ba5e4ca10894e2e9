"""glibc's allocator, which keeps freed memory for later use."""

import ctypes
import functools
from typing import Any


@functools.cache
def _malloc_trim() -> Any:
    try:
        return ctypes.CDLL("libc.so.6").malloc_trim
    except (OSError, AttributeError):
        return None


def is_glibc() -> bool:
    return _malloc_trim() is not None


def trim() -> None:
    """Give the system back all the free pages, wherever in the heap they lie. Off glibc it does nothing."""
    if malloc_trim := _malloc_trim():
        malloc_trim(ctypes.c_size_t(0))
