"""The sampler process, the meters of lines and tasks, the journal and mprof files."""
