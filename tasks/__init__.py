"""Thin Prefect tasks: a cache key, retries and one call into the packages."""
