"""Plain data: sizes, timelines, computations, findings and errors. Only exhibits.py needs a library."""
