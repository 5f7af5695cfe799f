import json
import re
import tomllib

import pytest

from foldcast.config.members import CanarySettings, ChronosSettings, KronosSettings
from foldcast.config.settings import Settings
from foldcast.forecasters.events import CHANNELS
from tests.docs import ROOT, examples

PAGE = (ROOT / "docs" / "forecasters.md").read_text(encoding="utf-8")
KRONOS = KronosSettings()
TABLES = {
    "kronos": KRONOS,
    "kronos.local": KRONOS.local,
    "kronos.event": KRONOS.event,
    "kronos.local_event": KRONOS.local_event,
    "chronos": ChronosSettings(),
    "canary": CanarySettings(),
}


@pytest.mark.parametrize("example", examples("forecasters.md", "toml"))
def test_the_examples_are_valid_settings(example):
    tables = tomllib.loads(example)
    assert Settings(forecast={"start": "2024-01-01"}, **tables).model_dump(exclude_unset=True).items() >= tables.items()


@pytest.mark.parametrize("name", TABLES)
def test_each_setting_is_listed_with_its_default(name):
    (table,) = (part for part in PAGE.split("\n\n") if part.startswith("|") and f"`[{name}]`" in part)
    header, _, *rows = (re.split(r"\s*\|\s*", line.replace("`", ""))[1:] for line in table.splitlines())
    column = header.index(f"[{name}]") or 1
    listed = {row[0]: json.loads(row[column].replace("none", "null")) for row in rows}
    assert listed == {key: value for key, value in TABLES[name].model_dump().items() if not isinstance(value, dict)}


def test_each_channel_is_listed():
    assert [name for name in CHANNELS if f"`{name}`" not in PAGE] == []
