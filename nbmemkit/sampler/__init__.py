"""The sampler process, and the meters of processes, lines and tasks."""
