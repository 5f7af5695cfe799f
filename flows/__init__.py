"""Prefect flows: one for each stage, and one that runs them all."""
