import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldcast.market.history import HEADLINES
from foldcast.market.release_files import read_calendar
from foldcast.market.releases import builtin_releases
from tests.market.bars import Desk, at

EXPORT = """Date,Time,Currency,Impact,Event,Actual,Forecast,Previous
2022-03-10,8:30am,USD,High,CPI m/m,0.8%,0.8%,0.6%
,,USD,High,Core CPI m/m,0.5%,0.5%,0.6%
,All Day,EUR,Low,EU Economic Summit,,,
2022-03-14,8:30am,CAD,High,CPI m/m,1.0%,0.9%,0.9%
2022-04-01,8:30am,USD,High,Non-Farm Employment Change,431K,492K,750K
2022-04-28,4:30pm,USD,,AAPL Earnings,1.52,1.43,2.10
"""


def load(desk, as_of, text=EXPORT, zone="America/New_York"):
    (desk.root / "releases.csv").write_text(text)
    return desk.ingest(as_of, {}, calendar="releases.csv", calendar_timezone=zone, builtin_releases=True)


def test_an_export_adds_figures_and_earnings_to_the_built_in_times(tmp_path):
    desk = Desk(tmp_path)
    assert "left out 1" in load(desk, "2022-05-01")["info", "calendar"]
    march = "ts BETWEEN '2022-03-10' AND '2022-04-02'"
    assert desk.query(f"SELECT event_type, ts, actual FROM releases WHERE headline AND {march} ORDER BY ts").rows() == [
        ("CPI", at("2022-03-10 13:30"), 0.8),
        ("FOMC", at("2022-03-16 18:00"), None),
        ("GDP", at("2022-03-30 12:30"), None),
        ("PCE", at("2022-03-31 12:30"), None),
        ("NFP", at("2022-04-01 12:30"), 431),
    ]
    assert desk.query("SELECT symbol, ts FROM releases WHERE event_type = 'EARNINGS'").rows() == [
        ("AAPL", at("2022-04-28 20:30"))
    ]


def test_figures_revisions_and_emergency_meetings_are_unknown_before_their_time(tmp_path):
    desk = Desk(tmp_path)
    load(desk, "2022-05-01")
    load(desk, "2022-06-01", EXPORT.replace("431K", "428K"))
    payrolls = "SELECT actual FROM releases WHERE ts = '2022-04-01 12:30Z'"
    assert [desk.query(payrolls, day).item() for day in ("2022-04-01", "2022-05-15", "2022-06-01")] == [None, 431, 428]
    emergency = "FROM releases WHERE ts = '2020-03-03 15:00Z'"
    assert [desk.query(emergency, day).height for day in ("2020-03-03", "2020-03-04")] == [0, 1]


def test_a_weekly_export_keeps_earlier_weeks(tmp_path):
    desk = Desk(tmp_path)
    load(desk, "2022-05-01")
    load(desk, "2022-05-20", "Title,Country,Date,Time,Actual\nCPI m/m,USD,2022-05-11,8:30am,0.3%\n")
    assert desk.query("SELECT actual FROM releases WHERE headline AND actual < 1 ORDER BY ts")["actual"].to_list() == [
        0.8,
        0.3,
    ]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_missing_or_wrong_zone_is_refused(tmp_path, zone):
    assert "calendar_timezone" in load(Desk(tmp_path), "2022-05-01", zone=zone)["failed", "calendar"]


def test_the_built_in_times_say_when_they_have_run_out(tmp_path):
    desk = Desk(tmp_path)
    assert desk.ingest("2027-12-01", {}, builtin_releases=True) == {}
    assert "NFP on 2027-12-03" in desk.ingest("2027-12-04", {}, builtin_releases=True)["missing", "calendar"]
    assert set(builtin_releases()["event_type"]) == set(HEADLINES)


def test_stored_releases_load_back_unchanged(tmp_path):
    desk = Desk(tmp_path)
    load(desk, "2022-05-01")
    releases = desk.query("FROM releases")
    releases.write_parquet(tmp_path / "copy.parquet")
    assert_frame_equal(read_calendar(tmp_path / "copy.parquet").releases, releases)


def test_a_real_export_loads(shared):
    calendar = read_calendar(shared / "formats/forexfactory_calendar_2023.csv", "+08:00")
    assert (calendar.releases.height, calendar.untimed) == (186, 3)
    assert calendar.releases.filter("headline").select("event_type", "ts", "actual", "forecast", "previous").rows() == [
        ("NFP", at("2023-03-10 13:30"), 311, 224, 504),
        ("CPI", at("2023-03-14 12:30"), 0.4, 0.4, 0.5),
        ("FOMC", at("2023-03-22 18:00"), 5, 5, 4.75),
    ]


def test_the_built_in_times_agree_with_a_real_calendar(shared):
    real = pl.read_parquet(shared / "market/calendar.parquet").filter("headline")
    assert real.join(builtin_releases(), on=["event_type", "ts"], how="anti")["ts"].to_list() == [
        at("2020-04-29 12:32")
    ]
