"""Every module that has rules. Importing one adds them to `RULES`."""

# ruff: noqa: F401

from .arrays import broadcasts, chunks, results
from .cluster import settings, transfers, workers
from .process import account_parts, death, growth, leaks, leftovers, lines_and_tasks, pools, pressure, trends
from .rule import RULES
from .tables import dtypes, joins, partitions, skew, whole_tables

__all__ = ["RULES"]
