"""Errors a user can act on. The CLI prints their message without a traceback."""

import errno


class FoldcastError(Exception):
    """A fault whose message names the cause and what to do."""


class ConfigError(FoldcastError, ValueError):
    """A setting is unknown, missing or impossible."""


class DataError(FoldcastError, ValueError):
    """Input is missing, unreadable, ambiguous or too short."""


class SourceError(FoldcastError):
    """A data source failed in a way that may pass."""


class ModelError(FoldcastError):
    """A model cannot be fetched, loaded or run."""


class WorkspaceError(FoldcastError):
    """The workspace is missing, locked, full or from a newer release."""


class RunError(FoldcastError):
    """A run did what it could, but part of it failed or its data is stale."""


def describe(error: BaseException) -> str:
    """One line for a user."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full: free some space and run again (the workspace's cache folder is safe to delete)"
    return str(error) if isinstance(error, FoldcastError) else f"{type(error).__name__}: {error}"
