"""Samples of pandas tables: their columns and their keys."""
