"""Timings beside a peer or a stated baseline. Each module with a `run` function is a benchmark."""
