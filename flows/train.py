"""The train stage."""

from foldcast.flows.run import Run
from foldcast.flows.stage import stage
from foldcast.flows.trainer import Trainer
from foldcast.forecasters.registry import build_members


@stage("train")
def train(run: Run) -> None:
    """Train the versions that are due. A stored version is trained again only when forced or damaged."""
    members = build_members(run.settings, run.workspace.root)
    Trainer(run, members, forced=run.forced).train(run.only_members or members)
