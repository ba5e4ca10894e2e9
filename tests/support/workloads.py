"""Functions that use memory in known ways."""

import ctypes
import mmap
import sys
import time


def resident(size):
    """Memory that is resident now, and goes back to the system when it is closed."""
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)


def spike(size=128 * 2**20, hold=0.0):
    with resident(size):
        time.sleep(hold)


def spike_holding_the_gil(size=128 * 2**20):
    """No other thread runs from the allocation to the release: calls through PyDLL keep the GIL."""
    libc = ctypes.PyDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        block = ctypes.c_void_p(libc.malloc(ctypes.c_size_t(size)))
        libc.memset(block, 1, ctypes.c_size_t(size))
        libc.free(block)
    finally:
        sys.setswitchinterval(interval)


def twenty_spikes(one):
    for _ in range(20):
        one()
        time.sleep(0.25)


def start_up_value(name):
    with open("/proc/self/environ") as file:
        entries = dict(entry.split("=", 1) for entry in file.read().split("\0") if "=" in entry)
    return entries.get(name)


def fragment(size, total=400 * 2**20):
    """Fill `total` with buffers of `size`, and free all but one in fifty."""
    return [b"1" * size for _ in range(total // size)][::50]
