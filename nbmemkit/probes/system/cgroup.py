"""The job around a process: its memory cgroup, version 1 or 2."""

import os
from typing import NamedTuple

from .files import read_field, read_number, read_table, read_text

MOUNT = "/sys/fs/cgroup"
_UNLIMITED = 2**60  # version 1 has no word for it, only a huge number


class Cgroup(NamedTuple):
    folder: str
    version: int
    limit: int | None
    below: tuple[str, ...] = ()  # the groups from there down to the process's own

    def read(self) -> dict[str, int]:
        """`usage`, `cache` (without shared memory), `shmem`, `dirty` and `oom_kills`, as far as known."""
        if self.version == 1:  # at job level only the total_ figures include the job's steps
            usage, events = "memory.usage_in_bytes", "memory.oom_control"
            names = "total_cache", "total_shmem", "total_dirty"
        else:
            usage, events = "memory.current", "memory.events"
            names = "file", "shmem", "file_dirty"
        files, shmem, dirty = map(read_table(f"{self.folder}/memory.stat", *names).get, names)
        values = {
            "usage": read_number(f"{self.folder}/{usage}"),
            "cache": None if files is None else max(files - (shmem or 0), 0),
            "shmem": shmem,
            "dirty": dirty,
            "oom_kills": read_field(f"{self.folder}/{events}", "oom_kill"),
        }
        if self.version == 1:  # which counts a kill only in the victim's own group
            counts = [read_field(f"{folder}/{events}", "oom_kill") for folder in (self.folder, *self.below)]
            values["oom_kills"] = None if counts[0] is None else sum(filter(None, counts))
        return {name: value for name, value in values.items() if value is not None}


def find_cgroup(membership: str = "/proc/self/cgroup", mount: str = MOUNT) -> Cgroup | None:
    """The ancestor that holds the tightest limit or, where none has one, the process's own group."""
    version, folders = _ancestors("memory", membership, mount)
    usage = "memory.usage_in_bytes" if version == 1 else "memory.current"
    groups = [
        Cgroup(folder, version, _limit(folder, version), tuple(folders[:depth]))
        for depth, folder in enumerate(folders)
        if os.path.exists(f"{folder}/{usage}")
    ]
    if limited := [group for group in groups if group.limit]:
        # Of equal limits the outermost is the job's, and its usage counts all the steps.
        return min(reversed(limited), key=lambda group: group.limit or 0)
    if groups and version == 1:  # in a container, the ancestor with the limit can be out of sight
        inherited = read_field(f"{groups[0].folder}/memory.stat", "hierarchical_memory_limit")
        if inherited and inherited < _UNLIMITED:
            return groups[0]._replace(limit=inherited)
    return groups[0] if groups else None


def cpu_quota(membership: str = "/proc/self/cgroup", mount: str = MOUNT) -> float | None:
    """The tightest CPU quota on any ancestor, in cores."""
    version, folders = _ancestors("cpu", membership, mount)
    files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
    quotas = []
    for folder in folders:
        words = " ".join(read_text(f"{folder}/{name}") or "" for name in files).split()
        if len(words) == 2 and all(word.isdigit() for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _limit(folder: str, version: int) -> int | None:
    """Above `memory.high` nothing is killed, but everything crawls, and Dask takes it for the limit too."""
    files = ("memory.limit_in_bytes",) if version == 1 else ("memory.max", "memory.high")
    limits = (read_number(f"{folder}/{name}") for name in files)
    return min((limit for limit in limits if limit and limit < _UNLIMITED), default=None)


def _ancestors(controller: str, membership: str, mount: str) -> tuple[int, list[str]]:
    """The cgroup version, and the folders from the process's own group up to the mount."""
    version, top, path = 2, mount, None
    for line in (read_text(membership) or "").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            version, top, path = 1, f"{mount}/{controller}", group
            break
        if not controllers:
            path = group
    if path is None:
        return version, []
    parts = [part for part in path.split("/") if part not in ("", "..")]
    return version, ["/".join([top, *parts[:depth]]) for depth in range(len(parts), -1, -1)]
