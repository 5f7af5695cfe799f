import gzip
import json
import zipfile
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldcast import read_bars
from foldcast.config.data import FileFormat
from foldcast.errors import DataError
from foldcast.market import tables
from foldcast.market.reader import read_file
from tests.market.bars import COLUMNS, at, made_up

HOURS = made_up("2023-11-04", "2023-11-14")  # New York repeats 01:00 on the 5th
DAYS = made_up("2024-01-02", "2024-02-20", "1d", "forex")
CHAINED = HOURS.with_columns(open=pl.col("close").shift()).drop_nulls()
TS = pl.col("ts")
LOCAL = TS.dt.convert_time_zone("America/New_York")
STAMPS = [
    *(TS.dt.epoch(unit) for unit in ("s", "ms", "us", "ns")),
    *map(LOCAL.dt.to_string, ["%Y-%m-%d %H:%M:%S%:z", "%d.%m.%Y %H:%M:%S.000 GMT%z", "%Y-%m-%d %H:%M", "%Y%m%d%H%M"]),
    *map(LOCAL.dt.to_string, ["%m/%d/%y %I:%M %p", "%a, %d %b %Y %H:%M:%S", "%B %-d, %Y %H:%M", "%Y%m%d %H%M%S"]),
]
NUMBERS = [
    str,
    "${:,}".format,
    lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")),
    lambda x: str(x).replace(".", ","),
]
ZONES = {"mt4": "+02:00", "mt5": "broker", "duk": "UTC", "DAT": "America/New_York"}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "bars.csv").write_text(text)
        return read_bars(tmp_path / "bars.csv", **options)

    return read


def test_vendors_files_give_their_expected_values(shared):
    files = json.loads((shared / "formats/expected.json").read_text())["files"]
    for name, facts in ((name, facts) for name, facts in files.items() if facts["kind"] == "bars"):
        bars = read_bars(shared / "formats" / name, timezone=ZONES.get(name[:3]))
        ends = [
            (at(end.get("time_utc", end["time"])), *map(end.get, COLUMNS[1:]))
            for end in (facts["first"], facts["last"])
        ]
        assert (bars.columns, bars.height, bars[[0, -1]].rows()) == (COLUMNS, facts["rows"], ends), name


@given(
    stamp=st.sampled_from(STAMPS),
    number=st.sampled_from(NUMBERS),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    order=st.permutations(COLUMNS),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_any_spelling_gives_the_same_bars(tmp_path_factory, stamp, number, separator, encoding, order, flags):
    newest_first, shouting, decorated = flags
    cells = HOURS.select(stamp, *(pl.Series(name, [number(x) for x in HOURS[name]]) for name in COLUMNS[1:])).select(
        order
    )
    text = (cells.reverse() if newest_first else cells).write_csv(separator=separator, line_terminator="\r\n")
    text = "Prices, hourly\n\n" + text.replace("\r\n", "\r\n\r\n", 3) + "\nSource: a vendor\n" if decorated else text
    path = tmp_path_factory.mktemp("spelling") / "bars.txt"
    path.write_bytes((text.upper() if shouting else text).encode(encoding))
    assert_frame_equal(read_bars(path, timezone="America/New_York"), HOURS, check_exact=True)


def zipped(path, bars):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("bars.csv", bars.write_csv())
        archive.writestr("status.txt", "no gaps")


def as_json(shape):
    return lambda path, bars: path.write_text(json.dumps(shape(bars.with_columns(TS.dt.epoch("s")))))


WRITERS = {
    "parquet": lambda path, bars: bars.with_columns(LOCAL).write_parquet(path),
    "feather": lambda path, bars: bars.write_ipc(path),
    "csv.gz": lambda path, bars: path.write_bytes(gzip.compress(bars.write_csv().encode())),
    "zip": zipped,
    "xlsx": lambda path, bars: bars.with_columns(TS.dt.replace_time_zone(None)).write_excel(path, position="B3"),
    "jsonl": lambda path, bars: bars.write_ndjson(path),
    "records.json": as_json(lambda bars: {"status": "ok", "results": bars.rename(lambda name: name[0]).to_dicts()}),
    "columns.json": as_json(lambda bars: {"s": "ok", **bars.to_dict(as_series=False)}),
    "keyed.json": as_json(lambda bars: {"meta": {"a": 1}, "series": {row.pop("ts"): row for row in bars.to_dicts()}}),
    "lists.json": as_json(lambda bars: bars.select("ts", "low", "high", "open", "close", "volume").rows()),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_kind_of_file(tmp_path, kind):
    bars = CHAINED.with_columns(pl.col(COLUMNS[1:5]) / 1e9)
    WRITERS[kind](tmp_path / f"bars.{kind}", bars)
    assert_frame_equal(read_bars(tmp_path / f"bars.{kind}", timezone="UTC"), bars, abs_tol=0, rel_tol=1e-12)


@pytest.mark.parametrize(
    "stamp",
    [
        TS.dt.to_string("%Y%m%d"),
        TS.dt.to_string("%d-%b-%y"),
        TS.dt.to_string("%Y-%m-%d 00:00:00+09:00"),
        TS.dt.epoch("d") + 25569,
        *((TS + timedelta(hours=hours)).dt.epoch("s") for hours in (14.5, 21, -2, -9)),
    ],
)
def test_a_daily_bar_lands_on_its_trading_date(read, stamp):
    assert_frame_equal(read(DAYS.with_columns(stamp).write_csv()), DAYS)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
            "A,60,20240102,{h:02}0000,2,4,1,3,5,0",
        ),
        (",Date,Time,Adj Close,Last,A.Open,high_price,PX_LOW,Total Volume", "{h},2024-01-02,{h}:00,9,3,2,4,1,5"),
        ("open_time,close_time,o,h,l,c,quote_volume,volume", "2024-01-02 {h}:00,2024-01-02 {h}:59:59,2,4,1,3,15,5"),
        ("close_time,open,high,low,close,Volume USD,Volume BTC", "2024-01-02 {h}:59:59.999,2,4,1,3,15,5"),
        (
            "datetime,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose,Vol",
            "2024-01-02T{h:02}:00,2,4,1,3,3,5,2,4,5",
        ),
        ("Datum;Uhrzeit;Eröffnung;Hoch;Tief;Schlusskurs;Volumen", "2024-01-02;{h}:00;2,0;4,0;1,0;3,0;5"),
        ("", "EURUSD,20240102,{h:02}0000,2,4,1,3,5"),
        ("Date Time Open High Low Close Volume", "2024-01-02 {h}:00  2 4 1 3 5"),
    ],
)
def test_columns_are_told_by_what_they_are(read, header, row):
    bars = read("\n".join([header, *(row.format(h=hour) for hour in range(8, 12))]), timezone="UTC")
    assert bars.rows() == [(at(f"2024-01-02 {hour:02}:00"), 2, 4, 1, 3, 5) for hour in range(8, 12)]


@pytest.mark.parametrize(
    ("text", "setting", "first"),
    [
        (
            "date,o,h,l,c\n01/02/2024,2,4,1,3\n02/02/2024,2,4,1,3",
            {"dayfirst": True},
            (datetime.fromisoformat("2024-02-01T00Z"), 2),
        ),
        (
            "date,o,h,l,c\n2024-07-01 09:00,2,4,1,3\n2024-07-01 10:00,2,4,1,3",
            {"timezone": "broker"},
            (at("2024-07-01 06:00"), 2),
        ),
        ("date;o;h;l;c\n2024-07-01;1,234;1,234;1,234;1,234", {"decimal": ","}, (at("2024-07-01"), 1.234)),
        (
            "w,x,y,z,q\n2024-07-01,4,2,1,3",
            {"columns": {"open": "y", "high": "x", "low": 4, "close": 5}},
            (at("2024-07-01"), 2),
        ),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(read, text, setting, first):
    with pytest.raises(DataError, match=f"(?i)bars.csv: .*set {next(iter(setting))}"):
        read(text)
    assert read(text, **setting).row(0)[:2] == first


def test_without_a_header_a_close_that_comes_first_is_not_taken_for_the_open(read):
    with pytest.raises(DataError, match="close seems to come before its open"):
        read(CHAINED.select("ts", "close", "high", "low", "open").write_csv(include_header=False))


def test_bad_rows_are_set_aside_by_line_and_odd_bars_are_kept(tmp_path):
    rows = [
        "2,4,1,3,5",
        "2,1,4,3,5",
        "0,4,0,3,5",
        "2,2,2,2,0",
        "2,4,1,3,",
        "2,4,1,x,5",
        "2,4,1,9,5",
        "2,4,1,3,5,7",
        "null,,,,",
    ]
    lines = ["Title", "Date,Open,High,Low,Close,Volume", "", *(f"2024-01-1{day},{row}" for day, row in enumerate(rows))]
    (tmp_path / "a.csv").write_text("\n".join([*lines, "2024-02-30,2,4,1,3,5", *["2024-01-20,2,4,1,3,5"] * 2]))
    reading = read_file(tmp_path / "a.csv", FileFormat())
    assert reading.bars["ts"].dt.day().to_list() == [10, 13, 14, 20]
    causes = {5: "under the low", 6: "not positive", 9: "not a number", 10: "outside", 11: "more fields", 13: "time"}
    assert reading.rejects["line"].to_list() == list(causes)
    assert all(cause in reason for cause, reason in zip(causes.values(), reading.rejects["reason"], strict=True))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"Date,Open,High,Low,Close\n",
        b"PAR1..",
        b"PK\x03\x04..",
        b"\x1f\x8b..",
        b"[" * 10**5,
        b"<html>",
        bytes(range(256)),
    ],
    ids=range(8),
)
def test_what_is_not_bars_gets_a_message(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.csv: "):
        read_bars(tmp_path / "a.csv")


def test_sizes_are_limited(tmp_path, read, monkeypatch):
    with pytest.raises(DataError, match="line 2 is over 1 MiB"):
        read("a\n" + "1," * 600_000)
    monkeypatch.setattr(tables, "MAX_BYTES", 10_000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1\n" * 10_000))
    with pytest.raises(DataError, match="split it"):
        read_bars(tmp_path / "a.gz")
