"""Hears of submitted work, and turns a Dask collection into a plain `Computation`."""
