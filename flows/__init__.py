"""Prefect flows: one for each stage, and one that runs them all."""

import logging

from foldcast import telemetry

telemetry.switch_off()
logging.getLogger("foldcast").setLevel(logging.INFO)  # so that a run's progress reaches the UI
