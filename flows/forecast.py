"""The forecast stage."""

from typing import Any

from foldcast.errors import DataError
from foldcast.flows.backfill import CODE, Backfill
from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.flows.trainer import Trainer
from foldcast.forecasters.protocol import Member
from foldcast.forecasters.registry import build_members, recipe
from foldcast.keys import code_digest
from foldcast.store.revisions import has_forecasts


@stage("forecast")
def forecast(run: Run) -> None:
    """Forecast every origin that has no current forecast, with the version that was in force then."""
    members = build_members(run.settings, run.workspace.root)
    if run.unchanged(*_inputs(run, members)):
        return
    names = [name for name in members if not run.only_members or name in run.only_members]
    followers = [name for name in names if getattr(members[name], "follows_canary", False)]
    backfill = Backfill(run, members)
    backfill.forecast([name for name in names if name not in followers])
    Trainer(run, members).train(followers)  # these waited on the canary, which the forecasts above have moved
    backfill.forecast(followers)
    explained = run.only_members or any(notice.level == "failed" for notice in run.notices)
    if not (explained or has_forecasts(run.store, run.settings.forecast.stacked)):
        reasons = "; ".join(notice.message for notice in run.notices[:2])
        raise DataError(f"no member could make a forecast ({reasons}): add history, or change forecast.members")
    run.remember(*_inputs(run, members))


def _inputs(run: Run, members: dict[str, Member]) -> list[Any]:
    recipes = [recipe(members, name, run.settings) for name in members]
    stored = run.store.fingerprint("bars", "releases", "(FROM models WHERE model_name <> 'ensemble')")
    return [stored, recipes, run.settings.forecast, run.settings.symbols, run.settings.canary, code_digest(*CODE)]
