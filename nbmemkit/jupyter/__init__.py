"""Magics, widgets and the live display."""
