"""Calibrated market forecasts, trained pool strategies, and a verdict on both."""
