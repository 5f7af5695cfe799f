import os
import shlex
from pathlib import PurePath

import polars as pl
import pytest
from typer.testing import CliRunner

from foldcast.cli import app
from foldcast.cli.init import create
from foldcast.config.settings import load_settings
from foldcast.errors import FoldcastError
from foldcast.market.release_files import read_calendar
from foldcast.market.symbols import symbol_of
from foldcast.report.health import section
from foldcast.workspace import Workspace
from tests.docs import examples
from tests.market.bars import at, made_up
from tests.support import foldcast


@pytest.fixture
def bars(tmp_path):
    (tmp_path / "bars").mkdir()
    return tmp_path / "bars"


@pytest.mark.parametrize(
    ("file", "symbol"),
    [
        ("BTC_USDT-1h.feather", "BTC_USDT"),
        ("BTCUSDT-1m-2023-08-08.zip", "BTCUSDT"),
        ("EURUSD60.csv", "EURUSD"),
        ("AAPL/2024.csv.gz", "AAPL"),
        ("1d/BRK-B.parquet", "BRK-B"),
        ("7203.T.csv", "7203.T"),
        ("DAT_ASCII_EURUSD_M1_201706.csv", "EURUSD"),
    ],
)
def test_a_file_names_its_symbol(file, symbol):
    assert symbol_of(PurePath(file)) == symbol


def test_classes_calendars_and_the_start_come_from_the_bars(tmp_path, bars):
    markets = {"ONE": "24/7", "TWO": "metals", "THREE": "XNYS@00", "VIX": "cboe@10"}
    for symbol, calendar in markets.items():
        made_up("2023-01-01", "2024-01-01", calendar=calendar).write_parquet(bars / f"{symbol}.parquet")
    made_up("2023-01-01", "2024-01-01", "1d", "XNYS").write_parquet(bars / "FOUR.parquet")
    (bars / "notes.txt").write_text("Bought in January")
    settings = load_settings(create(tmp_path, bars=bars, kronos="local"))
    assert {
        name: (item.asset_class, item.calendar, item.timeframe, item.forecast)
        for name, item in settings.symbols.items()
    } == {
        "ONE": ("crypto", "24/7", "1h", True),
        "TWO": ("forex_commodity", "metals", "1h", True),
        "THREE": ("equity", "XNYS@00", "1h", True),
        "FOUR": ("equity", "XNYS", "1d", True),
        "VIX": ("equity", "cboe@10", "1h", False),
    }
    assert (settings.forecast.start, settings.data.bars) == (at("2023-07-01"), "bars")
    assert settings.forecast.members[:2] == ("kronos-local", "kronos-local-event")


def test_init_refuses_a_symbol_without_files_and_never_overwrites(tmp_path, bars):
    made_up("2024-01-01", "2024-01-03").write_csv(bars / "yahoo_GOOGL.csv")
    with pytest.raises(FoldcastError, match="no file for GOGL"):
        create(tmp_path, bars=bars, symbols=["GOGL"])
    assert load_settings(create(tmp_path, bars=bars, symbols=["GOOGL"])).symbols["GOOGL"].files == "yahoo_GOOGL.csv"
    with pytest.raises(FoldcastError, match="exists already"):
        create(tmp_path, symbols=["AAPL"])


def test_odd_names_stay_text(tmp_path):
    name = 'A"\n[x]{y}\\'
    assert name in load_settings(create(tmp_path, symbols=[name])).symbols


def test_the_manuals_examples(tmp_path, bars, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hours = made_up("2024-01-01", "2024-01-20", calendar="forex")
    hours.with_columns(pl.col("ts").dt.replace_time_zone(None)).write_csv(bars / "EURUSD_H1.csv")
    for line in examples("data.md", "sh")[0].splitlines():
        assert CliRunner().invoke(app, shlex.split(line, comments=True)[1:]).exit_code == 0
    live = Workspace("live").settings.symbols
    assert {name: (item.source, item.calendar, item.leader, item.forecast) for name, item in live.items()} == {
        "BTC/USDT": ("binance", "24/7", "btc", True),
        "EURUSD=X": ("yahoo", "forex", None, True),
        "AAPL": ("yahoo", "XNYS", None, True),
        "SPY": ("yahoo", "XNYS", "spy", False),
        "DX-Y.NYB": ("yahoo", "dxy", "dxy", False),
        "^VIX": ("yahoo", "cboe@00", "vix", False),
    }
    assert list(Workspace("mine").settings.symbols) == ["EURUSD"]
    exec(examples("data.md", "python")[0], {})
    assert capsys.readouterr().out.strip() in examples("data.md", "python")[0]
    (tmp_path / "foldcast.toml").write_text(examples("data.md", "toml")[0] + "[forecast]\nstart = 2024-01-01")
    data = Workspace().settings.data
    (tmp_path / data.calendar).write_text(examples("data.md", "csv")[0])
    releases = read_calendar(tmp_path / data.calendar, data.calendar_timezone).releases
    assert releases["event_type"].to_list() == ["NFP", "CPI", "EARNINGS"]


def test_a_run_stores_what_it_can_in_any_machine_zone_and_status_tells_the_rest(prefect, tmp_path, bars):
    week = made_up("2022-03-11", "2022-03-16", calendar="XNYS")
    for name in ("GOOG", "BAD"):
        week.with_columns(pl.col("ts").dt.convert_time_zone("America/New_York")).write_csv(bars / f"{name}.csv")
    create(tmp_path, bars=bars)
    (bars / "BAD.csv").write_text("<html>")
    options = "-w", tmp_path, "--stage", "ingest", "--as-of", "2022-03-16"
    result = foldcast("run", *options, env=os.environ | {"TZ": "Asia/Tokyo"})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    shown = " ".join(CliRunner().invoke(app, ["status", "-w", str(tmp_path)]).output.split())
    assert "Last run: failed" in shown
    assert "GOOG 1h 2022-03-11 14:30 2022-03-15 20:00 21 0 0 0 0 current" in shown
    assert "Empty event channels: cpi_surprise_z" in shown
    assert "failed BAD (ingest)" in shown
    workspace = Workspace(tmp_path)
    with workspace.reader() as store:
        health = section(store, workspace.settings, at("2022-03-16")).data["data_health"]
    assert health["state"].to_list() == ["empty", "current"]
