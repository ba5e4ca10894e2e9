"""The kind of file system that holds a path."""

import os

import psutil

IN_MEMORY = ("tmpfs", "ramfs")


def filesystem_type(path: str) -> str | None:
    """Such as "ext4" or "tmpfs". Of two mounts at one place, the later hides the earlier."""
    real = os.path.join(os.path.realpath(path), "")
    kinds = {os.path.join(mount.mountpoint, ""): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return kinds.get(max(filter(real.startswith, kinds), key=len, default=""))
