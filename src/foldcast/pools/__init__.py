"""Ensemble pools."""
