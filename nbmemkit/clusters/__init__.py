"""Cluster plans, back ends, verification, and the code that runs on workers."""
