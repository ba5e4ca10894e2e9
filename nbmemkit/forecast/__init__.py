"""The one model of memory. It alone says whether work fits, and formula.py puts it together."""
