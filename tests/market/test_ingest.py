import os
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast.forecasters.events import CHANNELS
from foldcast.store.health import empty_channels, series_health
from tests.market.bars import COIN, STOCK, Desk, at, made_up, priced

DAILY = STOCK | {"timeframe": "1d"}
TABLES = ("bar_revisions", "gap_list", "rejected_rows", "restatement_list", "series", "instrument_list")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def days(*numbers):
    return [at(f"2024-03-{number:02}") for number in numbers]


def test_only_closed_bars_are_stored_and_the_rest_come_later(desk):
    bars = made_up("2024-03-04 08:00", "2024-03-04 11:00")
    desk.write("A.csv", bars)
    desk.write("B.csv", bars.head(2))
    assert desk.ingest("2024-03-04 10:30", {"A": COIN, "B": COIN}) == {}
    assert desk.bars("symbol = 'A'").equals(bars.head(2))
    assert desk.bars("symbol = 'B'").equals(bars.head(2))
    desk.ingest("2024-03-04 11:00", {"A": COIN, "B": COIN})
    assert [request.symbol for request in desk.requests] == ["A"]
    assert desk.bars("symbol = 'A'").equals(bars)


def test_a_bar_that_was_open_when_its_file_was_saved_is_left_out(desk):
    desk.write("A.csv", made_up("2024-03-04 00:00", "2024-03-04 11:00"))
    os.utime(desk.root / "bars/A.csv", (at("2024-03-04 10:30").timestamp(),) * 2)
    desk.ingest("2024-03-05", {"A": COIN})
    assert desk.bars()["ts"].max() == at("2024-03-04 09:00")


def test_a_conflicting_duplicate_is_counted_once_and_a_second_ingest_changes_nothing(desk):
    bars = priced(days(4, 5, 5, 6), [10, 11, 12, 13]).with_columns(volume=pl.Series([1.0, 4959679, 4945900, 1]))
    desk.write("A.csv", bars)
    desk.ingest("2024-03-07", {"A": DAILY})
    before = desk.store.fingerprint(*TABLES)
    desk.write("A.csv", bars)
    desk.ingest("2024-03-07", {"A": DAILY})
    assert desk.store.fingerprint(*TABLES) == before
    assert desk.bars()["close"].to_list() == [10, 11, 13]
    assert desk.query("SELECT source, line FROM rejects").rows() == [("A.csv", 4)]
    assert series_health(desk.store, desk.settings, at("2024-03-07"))["rejects"].item() == 1


@pytest.mark.parametrize("name", ["A.csv", "A-2024-03-06.csv"])
def test_a_split_puts_all_history_on_one_basis_and_keeps_the_old(desk, name):
    desk.write("A.csv", priced(days(1, 4, 5), [396, 400, 404]))
    desk.ingest("2024-03-06", {"A": DAILY})
    desk.write(name, priced(days(4, 5, 6), [100, 101, 102]))
    assert desk.ingest("2024-03-07", {"A": DAILY}) == {}
    closes = desk.bars()["close"]
    assert closes.to_list() == pytest.approx([99, 100, 101, 102])
    assert closes[-1] / closes[-2] - 1 == pytest.approx(0.0099, abs=1e-5)
    assert desk.bars(as_of="2024-03-06 23:00")["close"].to_list() == [396, 400, 404]
    assert desk.query("SELECT kind, round(factor, 6), bars FROM restatements").rows() == [("split", 0.25, 3)]


def test_files_on_either_side_of_a_split_are_joined_on_the_later_basis(desk):
    desk.write("A-2024-03-05.csv", priced(days(1, 4, 5), [396, 400, 404]))
    desk.write("A-2024-03-06.csv", priced(days(4, 5, 6), [100, 101, 102]))
    desk.ingest("2024-03-07", {"A": DAILY})
    assert desk.bars()["close"].to_list() == pytest.approx([99, 100, 101, 102])


def test_a_mended_misprint_is_a_correction_known_from_the_run_that_found_it(desk):
    desk.write("A.csv", priced(days(1, 4, 5), [100, 1010, 102]))
    desk.ingest("2024-03-06", {"A": DAILY})
    desk.write("A.csv", priced(days(4, 5, 6), [101, 102, 103]))
    desk.ingest("2024-03-08", {"A": DAILY})
    assert desk.bars()["close"].to_list() == [100, 101, 102, 103]
    assert desk.bars(as_of="2024-03-07")["close"].to_list() == [100, 1010, 102, 103]
    assert desk.query("SELECT kind, bars FROM restatements").rows() == [("correction", 1)]


def test_an_unadjusted_split_is_named_with_the_setting_that_mends_it(desk):
    desk.write("A.csv", priced(days(4, 5, 6), [400, 404, 102]))
    assert "splits = { 2024-03-06 = 4 }" in desk.ingest("2024-03-07", {"A": DAILY})["missing", "A"]
    assert desk.ingest("2024-03-07", {"A": DAILY | {"splits": {"2024-03-06": 4}}}) == {}
    assert desk.bars()["close"].to_list() == [100, 101, 102]


def test_an_absent_day_and_a_blank_day_are_the_same_gap_until_it_is_filled(desk):
    week = priced(days(4, 5, 6, 7))
    is_wednesday = pl.col("ts") == at("2024-03-06")
    desk.write("A.csv", week.filter(~is_wednesday))
    desk.write(
        "B.csv", week.with_columns(pl.when(is_wednesday).then(float("nan")).otherwise(pl.exclude("ts")).name.keep())
    )
    desk.ingest("2024-03-08", {"A": DAILY, "B": DAILY})
    assert desk.query("SELECT first_ts, bars FROM gaps").rows() == [(at("2024-03-06"), 1)] * 2
    assert (desk.bars().height, desk.query("FROM rejects").height) == (6, 0)
    desk.write("A.csv", week)
    desk.ingest("2024-03-09", {"A": DAILY, "B": DAILY})
    assert desk.query("FROM gaps")["symbol"].to_list() == ["B"]
    assert desk.bars("symbol = 'A'", as_of="2024-03-08").height == 3


@settings(max_examples=6)
@given(cuts=st.lists(st.integers(1, 9 * 1440), max_size=3), holes=st.sets(st.integers(0, 150), max_size=30))
def test_any_earlier_runs_leave_the_same_bars_and_gaps(tmp_path_factory, cuts, holes):
    bars = made_up("2024-03-04", "2024-03-14", "15m", "XNYS").filter(~pl.int_range(pl.len()).is_in(list(holes)))
    tables = []
    for runs in ([], [at("2024-03-04") + timedelta(minutes=cut) for cut in cuts]):
        desk = Desk(tmp_path_factory.mktemp("desk"))
        desk.write("A.csv", bars)
        for as_of in [*runs, "2024-03-14"]:
            desk.ingest(as_of, {"A": STOCK})
        tables.append(desk.store.fingerprint("bar_revisions", "gaps"))
    assert tables[0] == tables[1]


def test_hourly_bars_are_built_from_finer_ones_once_their_hour_is_over(desk):
    bars = made_up("2024-03-04", "2024-03-05 15:00", "5m", "XNYS")
    desk.write("A.csv", bars)
    desk.ingest("2024-03-05 16:00", {"A": STOCK})
    hourly, last = desk.bars("timeframe = '1h'"), bars.slice(72, 6)
    assert hourly.height == 7
    expected = last["open"][0], last["high"].max(), last["low"].min(), last["close"][-1], last["volume"].sum()
    assert hourly.row(-1) == (at("2024-03-04 20:30"), *expected)


def test_a_corrected_time_zone_withdraws_the_misplaced_bars(desk):
    bars = made_up("2024-03-04", "2024-03-09", calendar="XNYS")
    desk.write(
        "A.csv", bars.with_columns(pl.col("ts").dt.convert_time_zone("America/New_York").dt.replace_time_zone(None))
    )
    assert "set timezone" in desk.ingest("2024-03-09", {"A": STOCK})["failed", "A"]
    assert "fit calendar XNYS" in desk.ingest("2024-03-09", {"A": STOCK}, timezone="UTC")["missing", "A"]
    assert desk.ingest("2024-03-09", {"A": STOCK}, timezone="America/New_York") == {}
    assert_frame_equal(desk.bars(), bars)
    assert desk.query("FROM gaps").is_empty()


def test_the_universe_can_change(desk):
    desk.write("OLD.csv", made_up("2024-03-01", "2024-03-03"))
    desk.write("NEW.csv", made_up("2024-03-01", "2024-03-09"))
    assert list(desk.ingest("2024-03-09", {"OLD": COIN})) == [("stale", "OLD")]
    notices = desk.ingest("2024-03-09", {"OLD": COIN | {"retired": True}, "NEW": COIN, "TYPO": COIN})
    assert list(notices) == [("failed", "TYPO")]
    assert [request.symbol for request in desk.requests] == ["NEW"]
    desk.ingest("2024-03-09", {"NEW": COIN})
    health = series_health(desk.store, desk.settings, at("2024-03-09")).select("symbol", "bars", "state")
    assert health.rows() == [("NEW", 192, "current"), ("OLD", 48, "retired"), ("TYPO", 0, "retired")]


def test_a_weekend_is_not_staleness(desk):
    desk.write("A.csv", made_up("2024-03-04", "2024-03-09", calendar="XNYS"))
    assert desk.ingest("2024-03-11 14:00", {"A": STOCK}) == {}
    assert ("stale", "A") in desk.ingest("2024-03-12", {"A": STOCK})


def test_one_file_can_hold_several_symbols(desk):
    bars = made_up("2024-03-01", "2024-03-03")
    desk.write("all.csv", pl.concat([bars.with_columns(Ticker=pl.lit("T")), bars[1:].with_columns(Ticker=pl.lit("F"))]))
    desk.ingest("2024-03-03", dict.fromkeys("TF", COIN | {"files": "all.csv"}))
    assert (desk.bars("symbol = 'T'").height, desk.bars("symbol = 'F'").height) == (48, 47)


def test_with_nothing_stored_every_channel_is_empty(desk):
    assert empty_channels(desk.store) == list(CHANNELS)
