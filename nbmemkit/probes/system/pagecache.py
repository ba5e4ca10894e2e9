"""How much of a file is in the page cache, and getting it out. Linux only."""

import ctypes
import glob
import mmap
import os
from collections.abc import Iterator

from .mounts import IN_MEMORY, filesystem_type


def why_no_help(path: str) -> str | None:
    if not hasattr(os, "posix_fadvise"):
        return "this system has no way to release a file's page cache"
    if filesystem_type(path) in IN_MEMORY:
        return (
            f"{path} is in a folder that lives in memory (tmpfs), where files take up memory for as long as they "
            "exist"
        )
    return None


def cached_bytes(path: str) -> int:
    with open(path, "rb") as file:
        if not (size := os.fstat(file.fileno()).st_size):
            return 0
        with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY) as mapped:
            pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
            start = ctypes.addressof(ctypes.c_char.from_buffer(mapped))
            if ctypes.CDLL(None, use_errno=True).mincore(
                ctypes.c_void_p(start), ctypes.c_size_t(size), pages
            ):
                raise OSError(ctypes.get_errno(), "mincore failed", path)
    return min((len(pages) - pages.raw.count(0)) * mmap.PAGESIZE, size)


def evict(descriptor: int) -> None:
    os.fdatasync(descriptor)  # dirty pages would stay
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def files_in(path: str) -> Iterator[str]:
    if not os.path.exists(path):
        return (name for match in filter(os.path.exists, glob.glob(path)) for name in files_in(match))
    found = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return filter(os.path.isfile, found if os.path.isdir(path) else [path])


def release(path: str) -> tuple[int, int, int]:
    """(bytes cached before, bytes cached after, files that could not be read), for a file or a folder."""
    before = after = failed = 0
    for name in files_in(path):
        try:
            before += cached_bytes(name)
            with open(name, "rb") as file:
                evict(file.fileno())
            after += cached_bytes(name)
        except OSError:
            failed += 1
    return before, after, failed
