"""foldcast init."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from foldcast.cli.options import parse_time
from foldcast.errors import ConfigError

if TYPE_CHECKING:
    from foldcast.config.data import Instrument

Kronos = Literal["published", "local"]
MEMBERS = {
    "published": ["kronos-base", "kronos-event", "chronos-2", "volatility"],
    "local": ["kronos-local", "kronos-local-event", "chronos-2", "volatility"],
}
TEMPLATE = """\
# Settings of a foldcast workspace. Paths are relative to this file.

[data]
{data}

[forecast]
start = {start:%Y-%m-%dT%H:%M:%SZ}  # the first origin; models are first trained on the bars before it
members = {members}

# Classes and calendars are guesses: correct them.
#   asset_class  crypto, forex_commodity or equity
#   calendar     24/7, forex, metals, brent, dxy, cboe, or an exchange such as XNYS
#   timeframe    1h or 1d: the bars that are forecast
#   source       files (the default), yahoo, or a crypto exchange such as binance or okx
# A leader informs the other symbols' forecasts. Set retired = true to stop updating a symbol and keep its history.
[symbols]
{symbols}
"""
HINTS = {
    "timezone": '# timezone = "UTC"  # for files whose times name no zone; or America/New_York, +02:00, broker',
    "calendar": '# calendar = "releases.csv"  # adds surprises and earnings to the built-in release times',
}


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the new workspace.")],
    bars: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A folder of bar files named by symbol.")] = None,
    calendar: Annotated[Path | None, typer.Option(metavar="FILE", help="A calendar of releases.")] = None,
    symbols: Annotated[
        str, typer.Option(metavar="A,B", help="What to forecast. Without --bars, from Yahoo or a crypto exchange.")
    ] = "",
    kronos: Annotated[Kronos, typer.Option(help="Download Kronos, or train a small one on your bars.")] = "published",
    start: Annotated[
        datetime | None, typer.Option(parser=parse_time, metavar="DATE", help="The first forecast origin.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="For bar times that name no zone.")] = None,
    calendar_timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="The same, for the calendar.")] = None,
) -> None:
    """Make a workspace: write its foldcast.toml."""
    names = list(dict.fromkeys(name.strip() for name in symbols.split(",") if name.strip()))
    zones = {"timezone": timezone, "calendar_timezone": calendar_timezone}
    config = create(folder, bars=bars, calendar=calendar, symbols=names, kronos=kronos, start=start, **zones)
    typer.echo(f"Wrote {config}. Check its classes and calendars, then: foldcast run -w {shlex.quote(str(folder))}")


def create(
    folder: Path,
    *,
    bars: Path | None = None,
    calendar: Path | None = None,
    symbols: Sequence[str] = (),
    kronos: Kronos = "published",
    start: datetime | None = None,
    **data: Any,
) -> Path:
    """Write a workspace's settings and return their path. Further keywords go into [data]."""
    from foldcast.config.base import utc, validate
    from foldcast.config.data import DataSettings
    from foldcast.files import replacing
    from foldcast.market.survey import survey_folder, survey_live

    config = folder / "foldcast.toml"
    if config.exists():
        raise ConfigError(f"{config} exists already: edit it, or choose another folder")
    if bars is None and not symbols:
        raise ConfigError("name what to forecast: give --symbols, such as BTC/USDT,EURUSD=X,AAPL, or --bars FOLDER")
    form = validate(DataSettings, data, "init")
    if calendar:
        _check_calendar(calendar, form.calendar_timezone)
    skip = calendar.resolve() if calendar else None
    survey = survey_folder(bars.resolve(), list(symbols), form, skip) if bars else survey_live(list(symbols))
    data = {"bars": _located(bars, folder), "calendar": _located(calendar, folder), **data}
    text = _render(data, utc(start) if start else survey.first_origin(), MEMBERS[kronos], survey.instruments)
    with replacing(config) as draft:
        draft.write_text(text, encoding="utf-8")
    return config


def _check_calendar(path: Path, zone: str | None) -> None:
    from foldcast.market.release_files import read_calendar
    from foldcast.market.tables import AmbiguousFile

    try:
        read_calendar(path, zone)
    except AmbiguousFile as error:
        typer.echo(f"warning: {error} in foldcast.toml", err=True)


def _located(path: Path | None, folder: Path) -> str | None:
    """Relative inside the workspace, so that the two move together, and absolute outside it."""
    if path is None:
        return None
    path, folder = path.resolve(), folder.resolve()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _render(data: dict[str, Any], start: datetime, members: list[str], instruments: dict[str, "Instrument"]) -> str:
    import tomlkit

    def pair(key: str, value: Any) -> str:
        return f"{tomlkit.key(key).as_string()} = {tomlkit.item(value).as_string()}"

    def entry(symbol: str, item: "Instrument") -> str:
        values = item.model_dump(include={"asset_class", "calendar", "timeframe"}) | item.model_dump(
            exclude_defaults=True
        )
        return f"{tomlkit.key(symbol).as_string()} = {{ {', '.join(pair(*field) for field in values.items())} }}"

    given = {key: value for key, value in data.items() if value is not None}
    hints = [hint for key, hint in HINTS.items() if key not in given and (key != "timezone" or "bars" in given)]
    return TEMPLATE.format(
        data="\n".join([*(pair(*field) for field in given.items()), *hints]),
        start=start,
        members=tomlkit.item(members).as_string(),
        symbols="\n".join(entry(*listed) for listed in instruments.items()),
    )
