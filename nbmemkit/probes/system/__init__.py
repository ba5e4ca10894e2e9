"""Readings of the operating system: processes, cgroups, limits, mounts and the page cache."""
