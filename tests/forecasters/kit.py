"""Tiny models and made-up windows."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import torch
from hypothesis import strategies as st

from foldcast.config.data import Instrument
from foldcast.config.forecast import ForecastSettings
from foldcast.config.settings import Settings
from foldcast.forecasters.kronos.members import kronos_member
from foldcast.forecasters.plan import SymbolPlan
from foldcast.forecasters.protocol import Window
from foldcast.market.history import BAR_SCHEMA, RELEASE_SCHEMA, History
from foldcast.market.simulated import simulate
from tests.support import at

HOUR = timedelta(hours=1)
CUT, END = at("2023-01-01"), at("2023-07-01")
COIN = Instrument(asset_class="crypto", calendar="24/7")
FEW_STEPS = {"steps": 4, "refit_steps": 2, "batch": 4, "holdout_windows": 8}
TINY = {
    "context": 32,
    "paths": 16,
    "event": FEW_STEPS,
    "local": {"context": 16, "paths": 16, "width": 16, "layers": 1, "tokenizer_steps": 20, **FEW_STEPS},
    "local_event": FEW_STEPS,
}


@cache
def market():
    return simulate(start=at("2022-01-01"), end=END, symbols=("SIM-COIN1", "SIM-FX1", "SIM-STOCK1")).history()


def with_releases(history, releases):
    return History(history.instruments, {name: history.bars(name) for name in history.instruments}, releases, END)


def member(name, root, **changes):
    """A tiny member. Dictionaries in `changes` update the tables of [kronos]."""
    tables = {key: TINY[key] | value if isinstance(value, dict) else value for key, value in changes.items()}
    return kronos_member(name, Settings(forecast={"start": CUT}, kronos=TINY | tables), root)


def windows(symbol, context, count=5, history=None, kind="grid"):
    plan = SymbolPlan(history or market(), symbol, ForecastSettings(start=CUT))
    return plan.batch("test", plan.origins.filter(origin_kind=kind).head(count)).windows(context)


def hourly(closes, volume=1.0, end=CUT):
    """Bars whose last closes at `end`."""
    times = pl.datetime_range(end - (len(closes) - 1) * HOUR, end, "1h", eager=True)
    close = np.asarray(closes, float)
    opening = np.r_[close[0], close[:-1]]
    prices = {"open": opening, "high": np.maximum(opening, close), "low": np.minimum(opening, close), "close": close}
    rows = pl.DataFrame({"ts": times - HOUR, "closed_at": times, **prices})
    return rows.with_columns(volume=pl.lit(volume)).cast(BAR_SCHEMA)


def calendar(*rows):
    """Releases from (time, type, other columns): scheduled headlines unless these say otherwise."""
    usual = {"event": "", "headline": True, "impact": "high", "scheduled": True}
    records = [usual | {"ts": at(time), "event_type": kind} | dict(*extra) for time, kind, *extra in rows]
    return pl.DataFrame(records, schema=RELEASE_SCHEMA)


def window_of(bars):
    ahead = hourly(np.ones(24), end=CUT + 24 * HOUR).select("ts", "closed_at")
    history = History({"COIN": COIN}, {"COIN": bars}, market().releases, CUT)
    return Window("COIN", COIN, CUT, bars, ahead, (1, 24), 7, history)


@st.composite
def awkward_bars(draw):
    """Any price from 1e-8 to 1e6, with flat stretches, jumps, and no volume."""
    count, random = draw(st.integers(64, 260)), np.random.default_rng(draw(st.integers(0, 99)))
    steps = random.standard_t(3, count) * draw(st.sampled_from([0, 1e-7, 1e-3, 0.2]))
    steps[count - draw(st.integers(0, count)) :] = 0
    steps[-1] += draw(st.sampled_from([0, 0, 2.0, -4.0]))
    price = draw(st.sampled_from([1e-8, 1e-5, 1.0, 1e6]))
    return hourly(price * np.exp(steps.cumsum()), draw(st.sampled_from([None, 0.0, 1e-3, 1e12])))


def assert_sound(bands):
    assert (np.abs(bands) < 100).all() and (np.diff(bands) >= 0).all()


def write_tiny_chronos(folder):
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    patches = {"input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16, "max_output_patches": 4}
    forecasting = {"context_length": 512, "quantiles": [n / 10 for n in range(1, 10)], "use_reg_token": True}
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "initializer_factor": 1.0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Chronos2Model(Chronos2CoreConfig(chronos_config=patches | forecasting, **sizes)).save_pretrained(folder)
    return folder
