"""glibc's allocator, which keeps freed memory for later use."""

import ctypes
import functools
from typing import Any
from xml.etree import ElementTree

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
    """Give the system back all the free pages but the `untrimmable`. Off glibc it does nothing."""
    if glibc := _glibc():
        glibc.malloc_trim(ctypes.c_size_t(0))


def untrimmable() -> int:
    """The free bytes at the top of each heap but the main thread's, which glibc releases when it sees fit."""
    if not (glibc := _glibc()):
        return 0
    heaps = ElementTree.fromstring(_malloc_info(glibc)).findall("heap")[1:]
    free = sum(int(total.attrib["size"]) for heap in heaps for total in heap.findall("total"))
    below_the_top = sum(int(bin_.attrib["total"]) for heap in heaps for bin_ in heap.findall("sizes/*"))
    return free - below_the_top


def _malloc_info(glibc: Any) -> bytes:
    text, size = ctypes.c_char_p(), ctypes.c_size_t()
    glibc.open_memstream.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(glibc.open_memstream(ctypes.byref(text), ctypes.byref(size)))
    glibc.malloc_info(0, stream)
    glibc.fclose(stream)
    try:
        return ctypes.string_at(text, size.value)
    finally:
        glibc.free(text)


def set_threshold(variable: str, size: int) -> None:
    """Change, from now on, what this variable set at start-up."""
    if glibc := _glibc():
        glibc.mallopt(_OPTIONS[variable], size)
