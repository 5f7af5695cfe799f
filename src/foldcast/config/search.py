"""Settings of studies and verdicts."""

from foldcast.config.base import Section


class EvaluationSettings(Section):
    """The [evaluation] table."""


class StudySettings(Section):
    """The [studies.NAME] table."""
