"""Rules about the memory of one process."""
