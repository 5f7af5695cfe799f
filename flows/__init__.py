"""Prefect flows: one for each stage, and one that runs them all."""

from foldcast import telemetry

telemetry.switch_off()
