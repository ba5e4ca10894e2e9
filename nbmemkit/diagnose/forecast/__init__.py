"""The memory that work will need, from its steps and tasks. Pure arithmetic; formula.py puts it together."""
