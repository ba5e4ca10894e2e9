"""Runs a few real tasks in a process of their own, to measure what cannot be known from a graph."""
