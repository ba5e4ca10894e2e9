"""One reading of a process, a cgroup or a node. No threads."""
