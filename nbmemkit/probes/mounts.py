"""The kind of file system that holds a path."""

import os
import re

from .files import read_text

IN_MEMORY = ("tmpfs", "ramfs")


def filesystem_type(path: str) -> str | None:
    """Such as "ext4" or "tmpfs"; None where there is no /proc to tell."""
    real = os.path.realpath(path) + "/"
    kind, longest = None, -1
    for line in (read_text("/proc/self/mounts") or "").splitlines():
        _, escaped, found, *_ = line.split()
        mount = re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), escaped).rstrip("/") + "/"
        if real.startswith(mount) and len(mount) >= longest:
            kind, longest = found, len(mount)
    return kind
