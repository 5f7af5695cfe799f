"""Era models and sweeps."""
