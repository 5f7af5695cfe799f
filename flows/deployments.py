"""What `foldcast serve` registers: the schedules, and a form for each stage."""

from typing import Any, cast

from prefect import Flow, serve
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from foldcast.errors import ConfigError
from foldcast.files import safe_name
from foldcast.flows.pipeline import STAGE_FLOWS, pipeline
from foldcast.flows.study import study
from foldcast.flows.sweep import sweep
from foldcast.keys import digest
from foldcast.workspace import Workspace

CONCURRENT_RUNS = 4  # room for a sweep beside the schedule; the workspace's lock queues the writers


def deployments(workspace: Workspace) -> list[RunnerDeployment]:
    settings = workspace.settings.serve
    # Workspaces may share a server.
    tag = f"{safe_name(workspace.root.name).replace('%', '-')}-{digest(str(workspace.root))[:4]}"

    def deploy(flow: Flow, name: str, cron: str = "", **parameters: Any) -> RunnerDeployment:
        try:
            deployment = flow.to_deployment(
                f"{name} ({tag})",
                schedules=[Cron(cron, timezone=settings.timezone)] if cron else [],
                parameters={"workspace": str(workspace.root), **parameters},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        except ValueError:
            raise ConfigError(f"serve.{name.replace('-', '_')}: '{cron}' is not a cron expression") from None
        return cast(RunnerDeployment, deployment)

    return [
        deploy(pipeline, "nightly", settings.nightly),
        deploy(pipeline, "hourly", settings.hourly, stages=["ingest", "train", "forecast", "label", "stack", "report"]),
        deploy(pipeline, "fine-tune", settings.fine_tune, stages=["ingest", "train"]),
        *(deploy(flow, flow.name) for flow in (*STAGE_FLOWS.values(), study, sweep)),
    ]


def serve_deployments(workspace: Workspace) -> None:
    """Serve until stopped. Schedules stay on while this is down, so that the missed runs are made up later."""
    serve(*deployments(workspace), pause_on_shutdown=False, print_starting_message=False, limit=CONCURRENT_RUNS)
