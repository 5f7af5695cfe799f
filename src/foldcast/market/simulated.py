"""Markets that need no download: `simulated` with a planted signal, `noise` with none, and the real `sp500`.

Both made-up markets have real trading hours, clustered volatility, daily and weekly rhythms, and shocks at releases.
The simulated one also passes through spells of three regimes, each suited to one kind of model: a trend that advances
in waves of a new length each time, a range in which most of each move is undone two bars later, and turbulence with
no direction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldcast import keys
from foldcast.config.data import Instrument
from foldcast.errors import ConfigError
from foldcast.market.calendars import schedule
from foldcast.market.history import BAR_SCHEMA, RELEASE_SCHEMA, UTC_TIME, History

KINDS = ("simulated", "noise", "sp500")
START, END = datetime(2022, 7, 1, tzinfo=UTC), datetime(2025, 1, 1, tzinfo=UTC)
FORECAST_SHARE = 0.4  # of a made-up market's span; what comes before trains the first models
UNREST = {"trending": 0.7, "ranging": 0.45, "volatile": 2.2}  # each regime's multiple of the usual volatility
WEEKDAYS = np.array([-0.5, 0.5, 1, 0.5, 0, -1, -1])
SPELL_BARS = (220, 420)
DRIFT, WAVE = 0.4, 1.5  # of a trend, in deviations of one bar
REBOUND = 0.85  # in a range, the share of a move that is undone two bars later
NOTES = {
    "simulated": "Simulated market with a planted signal. These prices are made up, and real ones are far harder.",
    "noise": "Simulated market with no signal. These prices are made up, and nothing in them can be traded.",
    "sp500": "Real daily bars of the S&P 500 and the NASDAQ Composite, 1999 to 2018, from the arch package.",
}


class Listing(NamedTuple):
    instrument: Instrument
    price: float
    volatility: float  # of one bar


_CRYPTO = Instrument(asset_class="crypto", calendar="24/7")
_FOREX = Instrument(asset_class="forex_commodity", calendar="forex")
_EQUITY = Instrument(asset_class="equity", calendar="XNYS")
LISTINGS = {
    "SIM-COIN1": Listing(_CRYPTO, 30_000, 0.004),
    "SIM-COIN2": Listing(_CRYPTO, 2_000, 0.005),
    "SIM-FX1": Listing(_FOREX, 1.1, 0.0008),
    "SIM-FX2": Listing(_FOREX, 140, 0.001),
    "SIM-STOCK1": Listing(_EQUITY, 400, 0.002),
    "SIM-STOCK2": Listing(_EQUITY, 150, 0.003),
}
# The New York time of each release, the first day of the month it can fall on, its weekday, and its shock.
RELEASES = {
    "NFP": ("8h30m", 1, 5, 3.0),
    "CPI": ("8h30m", 10, 3, 3.5),
    "FOMC": ("14h", 17, 3, 4.0),
    "GDP": ("8h30m", 22, 4, 1.5),
    "PCE": ("8h30m", 22, 5, 1.5),
}


@dataclass(frozen=True)
class Market:
    instruments: dict[str, Instrument]
    bars: dict[str, pl.DataFrame]  # BAR_SCHEMA
    releases: pl.DataFrame  # RELEASE_SCHEMA
    first_origin: datetime  # where a demo starts to forecast
    end: datetime
    note: str

    def history(self) -> History:
        return History(self.instruments, self.bars, self.releases, self.end)


def simulate(
    kind: str = "simulated",
    *,
    seed: int = 0,
    start: datetime = START,
    end: datetime = END,
    symbols: Iterable[str] = LISTINGS,
) -> Market:
    """Hourly bars of a made-up market. A later `end` adds bars and changes none."""
    if kind not in ("simulated", "noise"):
        raise ConfigError(f"unknown market '{kind}': choose from {', '.join(KINDS)}")
    listings = {symbol: LISTINGS[symbol] for symbol in symbols}
    releases = _releases(seed, start, end + timedelta(days=60))
    bars = {}
    for symbol, listing in listings.items():
        times = schedule(listing.instrument.calendar, "1h", start, end).filter(pl.col("closed_at") <= end)
        bars[symbol] = _bars(listing, times, releases, keys.seed(kind, seed, symbol), planted=kind == "simulated")
    first_origin = (end - (end - start) * FORECAST_SHARE).replace(hour=0, minute=0, second=0, microsecond=0)
    instruments = {symbol: listing.instrument for symbol, listing in listings.items()}
    return Market(instruments, bars, releases, first_origin, end, NOTES[kind])


def sp500() -> Market:
    from arch.data import nasdaq, sp500

    start, end = datetime(1999, 1, 1, tzinfo=UTC), datetime(2019, 1, 1, tzinfo=UTC)
    sessions, bars = schedule("XNYS", "1d", start, end), {}
    for symbol, source in {"SP500": sp500, "NASDAQ": nasdaq}.items():
        rows = pl.from_pandas(source.load().reset_index()).rename(str.lower)
        dated = rows.with_columns(ts=pl.col("date").cast(UTC_TIME)).join(sessions, on="ts")
        bars[symbol] = dated.select(*BAR_SCHEMA).cast(pl.Schema(BAR_SCHEMA)).sort("ts")
    instruments = dict.fromkeys(bars, _EQUITY.model_copy(update={"timeframe": "1d"}))
    releases = pl.DataFrame(schema=RELEASE_SCHEMA)
    return Market(instruments, bars, releases, datetime(2015, 1, 1, tzinfo=UTC), end, NOTES["sp500"])


def write_market(kind: str, folder: Path, *, seed: int = 0) -> Market:
    """Write `bars/SYMBOL.parquet` and, where the market has releases, `calendar.parquet`."""
    market = sp500() if kind == "sp500" else simulate(kind, seed=seed)
    (folder / "bars").mkdir(parents=True, exist_ok=True)
    for symbol, bars in market.bars.items():
        bars.drop("closed_at").write_parquet(folder / "bars" / f"{symbol}.parquet")
    if market.releases.height:
        market.releases.write_parquet(folder / "calendar.parquet")
    return market


def _releases(seed: int, start: datetime, end: datetime) -> pl.DataFrame:
    days = pl.date_range(start.date(), end.date(), eager=True).cast(pl.Datetime("us"))
    frames = []
    for name, (time, first, weekday, _) in RELEASES.items():
        due = days.filter(days.dt.day().is_between(first, first + 6) & (days.dt.weekday() == weekday))
        ts = due.dt.offset_by(time).dt.replace_time_zone("America/New_York").dt.convert_time_zone("UTC")
        forecast, surprise = np.random.default_rng(keys.seed(seed, name)).normal(size=(len(ts), 2)).round(1).T
        figures = pl.DataFrame({"ts": ts, "forecast": forecast, "actual": forecast + surprise})
        frames.append(figures.with_columns(event_type=pl.lit(name), previous=pl.col("actual").shift()))
    fixed: dict[str, Any] = {
        "headline": True,
        "scheduled": True,
        "impact": pl.lit("high"),
        "symbol": pl.lit(None, pl.String),
    }
    releases = pl.concat(frames).with_columns(event="Simulated " + pl.col("event_type"), **fixed)
    return releases.select(*RELEASE_SCHEMA).sort("ts", "event_type")


def _bars(listing: Listing, times: pl.DataFrame, releases: pl.DataFrame, seed: int, planted: bool) -> pl.DataFrame:
    count = len(times)
    spells, *streams = np.random.default_rng(seed).spawn(5)
    mood, noise, gap, activity = streams[0].normal(size=(count, 4)).T
    trend, ranging, unrest = _regimes(spells, count) if planted else (0, 0, 1)
    calm = listing.volatility * np.exp(_autoregression(0.035 * mood, 0.99))
    tails = np.sqrt(6 / streams[1].chisquare(8, count))
    sigma = calm * unrest * _rhythm(times["ts"]) ** unrest * _shocks(times, releases) * tails
    bounce = ranging * sigma * noise
    pull = _autoregression(bounce, 0, -REBOUND) - bounce
    reopened = (times["ts"] > times["closed_at"].shift()).fill_null(False).to_numpy()
    # Less half the variance, so that with no signal neither side of a trade gains on average.
    jump = reopened * (calm * gap - calm**2 / 2)
    move = listing.volatility * trend + pull + sigma * noise - sigma**2 / 2
    close = np.log(listing.price) + np.cumsum(jump + move)
    # The extremes of a Brownian bridge from open to close.
    reach = np.sqrt(move**2 + 2 * sigma**2 * streams[2].exponential(size=(count, 2)).T)
    return times.select("ts", "closed_at").with_columns(
        open=np.exp(close - move),
        high=np.exp(close + (reach[0] - move) / 2),
        low=np.exp(close - (reach[1] + move) / 2),
        close=np.exp(close),
        volume=np.round(1000 * sigma / listing.volatility * np.exp(0.3 * activity)),
    )


def _regimes(rng: np.random.Generator, count: int) -> np.ndarray:
    """Three rows: each bar's trend in deviations, whether it is in a range, and its unrest."""
    spells, level = [np.zeros((3, 0))], 0.0
    while sum(spell.shape[1] for spell in spells) < count:
        for regime in rng.permutation(list(UNREST)):
            bar = np.arange(rng.integers(*SPELL_BARS))
            # A trend heads back towards the first price, which keeps prices plausible.
            wave = np.copysign(DRIFT, -level) + WAVE * np.cos(2 * np.pi * bar / rng.uniform(7, 19))
            trend = wave * (regime == "trending")
            spells.append(np.array(np.broadcast_arrays(trend, regime == "ranging", UNREST[regime])))
            level += trend.sum()
    return np.hstack(spells)[:, :count]


def _rhythm(ts: pl.Series) -> np.ndarray:
    """Busiest in New York's morning, and in the middle of the week."""
    hour, weekday = ts.dt.hour().to_numpy() - 15.0, ts.dt.weekday().to_numpy() - 1
    return np.exp(0.3 * np.cos(2 * np.pi * hour / 24) + 0.25 * WEEKDAYS[weekday])


def _shocks(times: pl.DataFrame, releases: pl.DataFrame) -> np.ndarray:
    """A multiple of volatility for each bar: above one in the first to close after a release."""
    shocks = np.ones(len(times) + 1)
    sizes = [RELEASES[name][-1] for name in releases["event_type"]]
    np.maximum.at(shocks, times["closed_at"].search_sorted(releases["ts"], side="right").to_numpy(), sizes)
    return shocks[:-1]


def _autoregression(innovations: np.ndarray, *coefficients: float) -> np.ndarray:
    from scipy.signal import lfilter

    return lfilter([1], [1, *np.negative(coefficients)], innovations)
