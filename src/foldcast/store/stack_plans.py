"""The stack's study, planned for each asset class and horizon. Only keys are read until a block is due."""

from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from foldcast.config.forecast import BASELINE, ENSEMBLE
from foldcast.config.search import STACK, StudySettings
from foldcast.config.settings import Settings
from foldcast.keys import code_digest, file_digest
from foldcast.search.plan import Plan, check_space, checker, chosen, with_space
from foldcast.search.promotion import stack_study
from foldcast.search.stack_subject import SEARCHABLE, SPACE, StackSubject
from foldcast.search.studies import cells
from foldcast.store.database import Store, named_query
from foldcast.store.stack import asset_classes, load_tables, stacked_members


def stack_plans(store: Store, settings: Settings, study: StudySettings, root: Path, as_of: datetime) -> list[Plan]:
    space = {} if settings.stack.classic else SPACE  # the classic stack is served exactly as declared
    study, check = with_space(study, space, settings), checker(STACK, settings, SEARCHABLE)
    check_space(study, check)
    tables = cache(partial(load_tables, store, settings, as_of))
    contents, served = _contents(store, settings), served_through(store, settings)

    def subject(cell: tuple[str, str], through: datetime) -> StackSubject:
        return StackSubject(tables()[cell].filter(pl.col("known_at") <= through), stacked_members(settings), settings)

    def plan(cell: tuple[str, str]) -> Plan:
        content = contents.filter(asset_class=cell[0], horizon=cell[1])
        start, end = content.select(pl.min("first_origin"), pl.max("day")).row(0)
        return Plan(
            name=stack_study(*cell),
            study=study,
            evaluation=settings.evaluation,
            inputs=_inputs(settings, cell[0], root),
            code=code_digest("stack", libraries=("lightgbm",)),
            span=(start, end) if start else None,
            known_by=partial(_key_at, content),
            subject=partial(subject, cell),
            check=check,
            used_through=served.get(stack_study(*cell)),
            cell=cell,
        )

    return [plan(cell) for cell in cells(settings)]


def served_through(store: Store, settings: Settings) -> dict[str, datetime]:
    """The stack's newest origin in each cell, even one after the store's as-of time."""
    rows = store.query(
        """
        SELECT asset_class, horizon, max(origin_ts) FROM prediction_revisions JOIN classes USING (symbol)
        WHERE model_name = $ensemble GROUP BY ALL
        """,
        classes=asset_classes(settings),
        ensemble=ENSEMBLE,
    )
    return {stack_study(asset_class, horizon): newest for asset_class, horizon, newest in rows.iter_rows()}


def _contents(store: Store, settings: Settings) -> pl.DataFrame:
    return store.query(
        named_query("study_forecasts"),
        classes=asset_classes(settings),
        models=[*stacked_members(settings), BASELINE],
        baseline=BASELINE,
        start=settings.forecast.start,
    )


def _key_at(content: pl.DataFrame, instant: datetime) -> str:
    known = content["day"].search_sorted(instant, side="right")
    return content["key"][known - 1] if known else ""


def _inputs(settings: Settings, asset_class: str, root: Path) -> dict[str, Any]:
    tables = ("forecast", "kronos", "chronos", "volatility", "stack", "trading")
    files = {name: root / member.path.rpartition(":")[0] for name, member in settings.forecast.custom.items()}
    return {
        "symbols": sorted(asset_classes(settings).filter(asset_class=asset_class)["symbol"]),
        "members": stacked_members(settings),
        "member_files": {name: file_digest(file) for name, file in files.items() if file.is_file()},
        **{name: chosen(getattr(settings, name)) for name in tables},
    }
