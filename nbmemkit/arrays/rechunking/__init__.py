"""Copies data to Zarr in other chunks, in stages that each fit a budget."""
