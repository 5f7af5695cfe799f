"""Nested chronological search."""
