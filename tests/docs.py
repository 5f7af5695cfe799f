"""Fenced examples from the manual, for tests to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)
