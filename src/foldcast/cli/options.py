"""Options that several commands take."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer


def parse_time(text: str) -> datetime:
    from foldcast.config.base import utc

    try:
        return utc(datetime.fromisoformat(text))
    except ValueError:
        raise typer.BadParameter(f"'{text}' is not a time such as 2026-01-25 or 2026-01-25T06:00Z") from None


WorkspaceOption = Annotated[Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace's folder.")]
AsOfOption = Annotated[
    datetime | None,
    typer.Option(parser=parse_time, metavar="TIME", help="Use only what was known then. UTC unless it has an offset."),
]
