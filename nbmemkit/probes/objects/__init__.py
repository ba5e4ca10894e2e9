"""The memory of Python objects, and of the libraries' own caches."""
