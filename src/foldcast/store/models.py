"""The record of model versions."""

import json
from dataclasses import fields
from datetime import UTC, datetime

import polars as pl

from foldcast.errors import ConfigError
from foldcast.forecasters.protocol import Fit
from foldcast.forecasters.versions import Version
from foldcast.store.database import Store


def load_versions(store: Store, name: str, recipe: str) -> list[Version]:
    """A member's versions under today's settings and code: the newest for each class and cut-off."""
    rows = store.query(
        f"""
        SELECT {", ".join(field.name for field in fields(Version))} FROM models
        WHERE model_name = $name AND recipe = $recipe AND checksum IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY asset_class, trained_through ORDER BY created_at DESC) = 1
        ORDER BY trained_through, asset_class
        """,
        name=name,
        recipe=recipe,
    )
    return [Version(*row) for row in rows.iter_rows()]


def record_trained(store: Store, version: Version, cause: str, recipe: str, fit: Fit) -> None:
    metrics = json.dumps(fit.metrics, default=str)
    _record(store, **vars(version), cause=cause, recipe=recipe, reason=fit.reason, metrics=metrics)


def record_pretrained(store: Store, name: str, version: str, trained_through: datetime | None, recipe: str) -> None:
    row = {"model_name": name, "model_version": version, "trained_through": trained_through}
    _record(store, **row, cause="pretrained", promoted=True, recipe=recipe)


def roll_back(store: Store, name: str, version: str, instant: datetime) -> None:
    """From `instant` on, the version before this one serves. Earlier forecasts keep the version that made them."""
    rows = store.query(
        "SELECT * FROM models WHERE model_name = $name AND promoted AND rolled_back_at IS NULL AND checksum NOT NULL",
        name=name,
    )
    chosen = rows.filter(model_version=version)
    if chosen.is_empty():
        raise ConfigError(f"{name} has no promoted version '{version}': see `foldcast sql models`")
    peers = rows.join(chosen.select("recipe", "asset_class"), ["recipe", "asset_class"], "semi", nulls_equal=True)
    if peers["trained_through"].min() == chosen["trained_through"][0]:
        raise ConfigError(f"{name} has no version before {version} to go back to")
    store.execute(
        "UPDATE model_versions SET rolled_back_at = $instant WHERE model_name = $name AND model_version = $version",
        instant=instant,
        name=name,
        version=version,
    )


def _record(store: Store, **row: object) -> None:
    """Add a version. One that is there already becomes the newest again."""
    store.execute(
        """
        MERGE INTO model_versions USING version USING (model_name, model_version)
        WHEN MATCHED AND version.cause <> 'pretrained' THEN UPDATE SET created_at = version.created_at,
            recipe = version.recipe
        WHEN NOT MATCHED THEN INSERT BY NAME
        """,
        version=pl.DataFrame([{**row, "created_at": datetime.now(UTC)}]),
    )
