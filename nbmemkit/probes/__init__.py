"""One reading of a process, a cgroup, a node or a Python object. No threads."""
