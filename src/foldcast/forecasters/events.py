"""The 20 event channels. A row belongs to a bar's close: what was scheduled for the next bar, and what had happened."""

import numpy as np
import polars as pl

from foldcast.market.history import HEADLINES, History

CHANNELS = (
    *(f"is_{kind.lower()}" for kind in HEADLINES),
    "cpi_surprise_z",
    "fomc_hawkish_score",
    "nfp_surprise_z",
    "is_earnings",
    "is_rate_decision",
    "days_to_fomc_sin",
    "days_to_fomc_cos",
    "days_to_cpi_sin",
    "days_to_cpi_cos",
    "btc_log_return_1h",
    "spy_log_return_1h",
    "dxy_log_return_1h",
    "vix_level_z",
    "is_high_impact",
    "vix_known",
)
FLAGS = np.array([name.startswith("is_") for name in CHANNELS])
SCHEDULED = FLAGS | np.array([name.startswith("days_to_") for name in CHANNELS])
SIGNED = np.array([name.endswith(("surprise_z", "score", "return_1h")) for name in CHANNELS])
RELEASE_FLAGS = FLAGS & (np.array(CHANNELS) != "is_high_impact")

DAY = np.timedelta64(1, "D")
COUNTDOWN = 14 * DAY
CALENDAR_SILENCE = 60 * DAY
VIX_AGE = 4 * DAY
RATE_DECISION = r"(?i)rate decision|(funds|refinancing|bank|cash|policy|overnight) rate$"


def headline(kind: str) -> pl.Expr:
    return pl.col("headline") & (pl.col("event_type") == kind)


def surprises(releases: pl.DataFrame, kind: str) -> pl.DataFrame:
    """ts and value: actual less forecast over the deviation of the 20 before it, or for FOMC the change in 25 bp."""
    if kind == "FOMC":
        value = ((pl.col("actual") - pl.col("previous")) / 0.25).clip(-2, 2)
        return releases.filter(headline(kind)).select("ts", value=value).drop_nulls()
    misses = releases.filter(headline(kind)).select("ts", value=pl.col("actual") - pl.col("forecast")).drop_nulls()
    deviation = pl.col("value").rolling_std(20, min_samples=5).shift()
    return misses.with_columns(
        value=pl.when(deviation > 1e-9).then(pl.col("value") / deviation).clip(-3, 3)
    ).drop_nulls()


def leader_returns(bars: pl.DataFrame) -> pl.DataFrame:
    """Each bar's log return at its close, in units of the leader's earlier moves."""
    step = pl.col("close").log().diff()
    usual = step.abs().rolling_mean(100, min_samples=10).shift()
    return bars.select(ts="closed_at", value=pl.when(usual > 1e-9).then(step / usual).arcsinh()).drop_nulls()


def level_scores(bars: pl.DataFrame) -> pl.DataFrame:
    """Each close as a z-score among those of the 60 days up to it."""
    level = pl.col("close").log()
    mean, deviation = (
        level.rolling_mean_by("closed_at", "60d"),
        level.rolling_std_by("closed_at", "60d", min_samples=10),
    )
    score = pl.when(deviation > 1e-9).then((level - mean) / deviation).clip(-3, 3)
    return bars.select(ts="closed_at", value=score).drop_nulls()


def _releases(history: History, symbol: str) -> pl.DataFrame:
    return history.releases.filter(pl.col("symbol").fill_null(symbol) == symbol).sort("ts")


def within_calendar(history: History, symbol: str, times: np.ndarray) -> np.ndarray:
    """Whether the calendar reaches each instant. Beyond its ends, no release does not mean a quiet hour."""
    planned = _releases(history, symbol).filter("scheduled")["ts"].to_numpy()
    before = planned.searchsorted(times)
    return (before > planned.searchsorted(times - CALENDAR_SILENCE)) & (before < len(planned))


class Facts:
    """Values in the order they became known."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.times, self.values = rows["ts"].to_numpy(), np.r_[np.nan, rows["value"].to_numpy()]

    def latest(self, after: np.ndarray, through: np.ndarray) -> np.ndarray:
        """The last value in each span (after, through], or NaN."""
        count = self.times.searchsorted(through, "right")
        return np.where(count > self.times.searchsorted(after, "right"), self.values[count], np.nan)


class Events:
    """The channels of one symbol. A row reads no figure from after its own close, however late `history` ends."""

    def __init__(self, history: History, symbol: str) -> None:
        releases = _releases(history, symbol)
        planned = releases.filter("scheduled")
        flags = {f"is_{kind.lower()}": headline(kind) for kind in HEADLINES} | {
            "is_earnings": (pl.col("event_type") == "EARNINGS") & (pl.col("symbol") == symbol),
            "is_rate_decision": headline("FOMC") | pl.col("event").str.contains(RATE_DECISION),
            "is_high_impact": pl.col("impact") == "high",
        }
        self._schedule = {name: planned.filter(chosen)["ts"].to_numpy() for name, chosen in flags.items()}
        kinds = {"cpi_surprise_z": "CPI", "fomc_hawkish_score": "FOMC", "nfp_surprise_z": "NFP"}
        self._surprises = {name: Facts(surprises(releases, kind)) for name, kind in kinds.items()}
        self._leaders = {
            part: Facts((level_scores if part == "vix" else leader_returns)(history.bars(leader)))
            for part, leader in history.leaders.items()
        }

    def channels(self, closes: np.ndarray) -> np.ndarray:
        """[len(closes) - 1, 20]: a row for each close but the last, which only ends the bar before it."""
        now, then = closes[:-1], closes[1:]
        columns = self._scheduled(now, then) | self._published(now) | self._led(now)
        rows = np.column_stack([columns.get(name, np.zeros(len(now))) for name in CHANNELS])
        return np.where(np.isnan(rows), 0, rows).astype(np.float32)

    def _scheduled(self, now: np.ndarray, then: np.ndarray) -> dict[str, np.ndarray]:
        """A release in an overnight gap, or at the very instant of a close, moves the next bar."""
        columns = {name: times.searchsorted(then) > times.searchsorted(now) for name, times in self._schedule.items()}
        for kind in ("fomc", "cpi"):
            times = np.append(self._schedule[f"is_{kind}"], np.datetime64("9999"))
            angle = np.pi / 2 * np.minimum((times[times.searchsorted(now)] - now) / COUNTDOWN, 1)
            columns |= {f"days_to_{kind}_sin": np.sin(angle), f"days_to_{kind}_cos": np.cos(angle)}
        return columns

    def _published(self, now: np.ndarray) -> dict[str, np.ndarray]:
        """A surprise shows for a day, from the first close that comes after it."""
        just_before = now - np.timedelta64(1, "us")
        return {name: facts.latest(just_before - DAY, just_before) for name, facts in self._surprises.items()}

    def _led(self, now: np.ndarray) -> dict[str, np.ndarray]:
        """A leader that closed no bar since this symbol's previous close is masked."""
        columns: dict[str, np.ndarray] = {}
        for part, facts in self._leaders.items():
            if part == "vix":
                level = facts.latest(now - VIX_AGE, now)
                columns |= {"vix_level_z": level, "vix_known": ~np.isnan(level)}
            else:
                columns[f"{part}_log_return_1h"] = facts.latest(np.r_[now[:1], now[:-1]], now)
        return columns


def as_known(channels: np.ndarray, bars: int) -> np.ndarray:
    """[..., row, 20] as seen at the close of the first `bars` bars: later rows keep their schedules alone."""
    return channels * (SCHEDULED | (np.arange(channels.shape[-2]) < bars)[:, None])
