"""Chunk plans, opening, graph inspection, rechunking and writing."""
