from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.market.bars import COIN, STOCK, Desk, at, made_up, priced
from tests.market.servers import Binance, Yahoo, serving

PAIR = {"BTC/USDT": COIN | {"source": "binance"}}
DAILY = STOCK | {"source": "yahoo", "timeframe": "1d"}
HOURS = made_up("2024-03-01", "2024-03-11 10:00")
WEEK = made_up("2024-03-04", "2024-03-09", "1d", "XNYS")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def binance(desk):
    exchange = Binance(HOURS)
    with serving(exchange) as url:
        options = {"fetchMarkets": {"types": ["spot"]}, "fetchCurrencies": False}
        local = {
            "urls": {"api": {"public": url}},
            "options": options,
            "enableRateLimit": False,
            "requests_trust_env": False,
        }
        data = {"history_start": "2024-03-01", "exchanges": {"binance": local}}
        exchange.ingest = lambda as_of, symbols=PAIR, **more: desk.ingest(as_of, symbols, **data | more)
        yield exchange


@pytest.fixture
def yahoo(tmp_path_factory, monkeypatch):
    import yfinance
    from curl_cffi import requests
    from yfinance.data import YfData

    service = Yahoo()
    with serving(service) as local:

        class Loopback(requests.Session):
            """Whatever host yfinance names, the request goes to the local server."""

            def request(self, method, url, *args, **options):
                return super().request(method, local + (urlsplit(url).path or "/"), *args, **options)

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yfinance.set_tz_cache_location(str(tmp_path_factory.getbasetemp() / "yfinance"))
        monkeypatch.setattr(YfData(), "_session", Loopback())
        yield service


def at_the_open(bars):
    return bars.with_columns(pl.col("ts") + timedelta(hours=14, minutes=30))


@pytest.mark.parametrize(("paging", "page"), [("inclusive", 100), ("exclusive", 100), ("inclusive", 37)])
def test_paging_goes_on_to_the_end_whatever_the_page(desk, binance, paging, page):
    binance.paging, binance.page = paging, page
    assert binance.ingest("2024-03-11 10:00") == {}
    assert HOURS.height == 250
    assert_frame_equal(desk.bars(), HOURS)


def test_an_exchange_that_ignores_the_start_ends_promptly_and_the_range_is_named(desk, binance):
    binance.paging = "newest"
    assert "2024-03-01 00:00 to 2024-03-07 06:00" in binance.ingest("2024-03-11 10:00")["missing", "BTC/USDT"]
    assert (desk.bars().height, len(binance.starts)) == (100, 1)


def test_empty_windows_before_a_listing_are_passed(desk, binance):
    binance.paging = "window"
    binance.ingest("2024-03-11 10:00", history_start="2023-10-01")
    assert_frame_equal(desk.bars(), HOURS)


def test_history_that_stops_early_is_reported_and_stale(binance):
    binance.bars = HOURS.head(158)
    notices = binance.ingest("2024-03-31")
    assert "2024-03-07 14:00 to 2024-03-31 00:00" in notices["missing", "BTC/USDT"]
    assert ("stale", "BTC/USDT") in notices


def test_an_unfinished_bar_waits_and_the_next_run_asks_only_for_an_overlap(desk, binance):
    binance.bars = pl.concat([HOURS[:-1], priced(HOURS["ts"][-1:], [1000])])
    binance.ingest("2024-03-11 09:30")
    binance.bars, binance.starts = HOURS, []
    binance.ingest("2024-03-11 10:00", overlap_days=1)
    assert binance.starts == [at("2024-03-09 23:00")]
    assert_frame_equal(desk.bars(), HOURS)
    assert desk.query("FROM restatements").is_empty()


def test_throttling_and_empty_replies_are_retried_with_backoff(desk, binance, monkeypatch):
    waits = []
    monkeypatch.setattr("foldcast.market.live.sleep", waits.append)
    binance.faults = [(429, "{}"), (503, "down"), None, (200, [])]
    assert binance.ingest("2024-03-11 10:00", retry_seconds=[2, 10]) == {}
    assert waits == [2, 10, 2]
    assert_frame_equal(desk.bars(), HOURS)


def test_wrong_names_fail_alone(desk, binance):
    symbols = {"NO/PE": PAIR["BTC/USDT"], "X": COIN | {"source": "nowhere"}, **PAIR}
    notices = binance.ingest("2024-03-11 10:00", symbols)
    assert "no market NO/PE" in notices.pop(("failed", "NO/PE"))
    assert "unknown source" in notices.pop(("failed", "X"))
    assert (notices, desk.bars().height) == ({}, 250)


@pytest.mark.parametrize("reply", [(200, Yahoo.chart(WEEK.clear())), (429, "Too Many Requests"), (200, "<html>")])
def test_a_failing_symbol_is_retried_then_failed_while_the_others_finish(desk, yahoo, reply):
    symbols = dict.fromkeys("ABC", DAILY)
    yahoo.bars = dict.fromkeys("ABC", at_the_open(WEEK))
    desk.ingest("2024-03-07", symbols, history_start="2024-03-04")
    yahoo.faults, yahoo.asked = {"B": [reply] * 20, "C": [reply]}, []
    notices = desk.ingest("2024-03-09", symbols, history_start="2024-03-04")
    assert set(notices) == {("failed", "B"), ("stale", "B")}
    assert yahoo.asked.count("B") >= 3
    assert desk.query("SELECT last_closed_at FROM series WHERE symbol = 'B'").item() == at("2024-03-06 21:00")
    assert_frame_equal(desk.bars("symbol = 'C'"), WEEK)


def test_a_weekend_without_rows_is_no_failure_but_an_unknown_ticker_is(desk, yahoo):
    yahoo.bars["A"] = at_the_open(WEEK)
    notices = desk.ingest("2024-03-10 20:00", {"A": DAILY, "GONE": DAILY}, history_start="2024-03-09")
    assert set(notices) == {("missing", "A"), ("failed", "GONE")}
    assert yahoo.asked == ["A"]


def test_hourly_history_starts_where_yahoo_allows(desk, yahoo):
    now = datetime.now(UTC).replace(tzinfo=None)
    bars = made_up(str(now - timedelta(days=800)), str(now - timedelta(days=700)), calendar="XNYS")
    yahoo.bars["A"] = bars
    desk.ingest(str(now - timedelta(days=700)), {"A": STOCK | {"source": "yahoo"}})
    assert 100 < desk.bars().height < 160
    assert_frame_equal(desk.bars(), bars.tail(desk.bars().height))


def test_a_split_seen_in_the_overlap_rescales_what_yahoo_is_not_asked_for(desk, yahoo):
    bars = made_up("2024-01-02", "2024-03-09", "1d", "XNYS")
    yahoo.bars["A"] = at_the_open(bars)
    desk.ingest("2024-03-08", {"A": DAILY})
    split = bars.with_columns(pl.col("open", "high", "low", "close") / 4, pl.col("volume") * 4)
    yahoo.bars["A"] = at_the_open(split)
    assert desk.ingest("2024-03-09", {"A": DAILY}) == {}
    assert_frame_equal(desk.bars(), split)
    assert_frame_equal(desk.bars(as_of="2024-03-08 23:00"), bars[:-1])
