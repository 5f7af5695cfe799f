"""Loopback servers that answer as Yahoo and Binance do."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import polars as pl


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body = answer(unquote(url.path), dict(parse_qsl(url.query)))
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Binance:
    """`paging` is inclusive, exclusive, newest (it ignores the start) or window (only the range asked for)."""

    def __init__(self, bars):
        self.bars, self.paging, self.page, self.faults, self.starts = bars, "inclusive", 100, [], []

    def __call__(self, path, query):
        if path.endswith("exchangeInfo"):
            market = {"symbol": "BTCUSDT", "baseAsset": "BTC", "quoteAsset": "USDT", "status": "TRADING", "filters": []}
            return 200, {"symbols": [market]}
        start, ts = int(query["startTime"]), pl.col("ts")
        self.starts.append(datetime.fromtimestamp(start / 1000, UTC))
        if self.faults and (fault := self.faults.pop(0)):
            return fault
        rows = self.bars.with_columns(ts.dt.epoch("ms"))
        pages = {
            "inclusive": rows.filter(ts >= start),
            "exclusive": rows.filter(ts > start),
            "newest": rows.tail(self.page),
            "window": rows.filter(ts >= start, ts < start + int(query["limit"]) * 3_600_000),
        }
        return 200, [[row[0], *map(str, row[1:])] for row in pages[self.paging].head(self.page).rows()]


class Yahoo:
    def __init__(self):
        self.bars, self.faults, self.asked = {}, {}, []

    def __call__(self, path, query):
        if "/chart/" not in path:
            return 200, "crumb"
        ticker = path.rpartition("/")[2]
        if ticker not in self.bars:
            return 404, self.error("No data found, symbol may be delisted")
        if "period1" not in query:
            return 200, self.chart(self.bars[ticker].clear())
        self.asked.append(ticker)
        start, end = int(query["period1"]), int(query["period2"])
        if query["interval"] == "1h" and start < datetime.now(UTC).timestamp() - 730 * 86400:
            return 422, self.error("The requested range must be within the last 730 days.")
        if self.faults.get(ticker):
            return self.faults[ticker].pop(0)
        return 200, self.chart(self.bars[ticker].filter(pl.col("ts").dt.epoch("s").is_between(start, end)))

    @staticmethod
    def error(description):
        return {"chart": {"result": None, "error": {"code": "Error", "description": description}}}

    @staticmethod
    def chart(bars):
        meta = {"currency": "USD", "instrumentType": "EQUITY", "exchangeTimezoneName": "America/New_York"}
        result = {"meta": meta | {"validRanges": ["1d"], "priceHint": 2}, "indicators": {"quote": [{}]}}
        if bars.height:
            quote, adjusted = bars.drop("ts").to_dict(as_series=False), (bars["close"] * 0.9).to_list()
            result["timestamp"] = bars["ts"].dt.epoch("s").to_list()
            result["indicators"] = {"quote": [quote], "adjclose": [{"adjclose": adjusted}]}
        return {"chart": {"result": [result], "error": None}}
