"""foldcast sql."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from foldcast.cli.options import AsOfOption, WorkspaceOption
from foldcast.errors import DataError

FORMULA = r"^([=+\-@\t\r])"


def sql(
    query: Annotated[str, typer.Argument(help="A DuckDB query, or the name of a table or view.")],
    workspace: WorkspaceOption = Path(),
    as_of: AsOfOption = None,
    output: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print rows.")] = "table",
) -> None:
    """Query the published snapshot, read-only."""
    import polars as pl

    from foldcast.workspace import Workspace

    with Workspace(workspace).reader(as_of) as store:
        rows = store.query(f"FROM {query}" if query.isidentifier() else query)
    if output == "json":
        typer.echo(rows.write_json())
    elif output == "csv":
        if nested := [name for name, kind in rows.schema.items() if kind.is_nested()]:
            raise DataError(f"CSV cannot hold {', '.join(nested)}: cast to VARCHAR, or use --format json")
        # A spreadsheet would run text that starts like a formula.
        typer.echo(rows.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1")).write_csv(), nl=False)
    else:
        shown = rows.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.to_string("%Y-%m-%d %H:%M:%SZ"))
        with pl.Config(
            tbl_rows=200, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=200, tbl_hide_column_data_types=True
        ):
            typer.echo(shown)
