"""The confined process, which runs a few real tasks for a forecast."""
