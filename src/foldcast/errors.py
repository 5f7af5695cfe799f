"""Errors a user can act on. The CLI prints their message without a traceback."""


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
