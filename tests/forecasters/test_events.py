"""The event channels and the adapter, and the ways in which they could see the future."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from foldcast.config.members import AdapterSettings
from foldcast.forecasters.events import CHANNELS, SCHEDULED, Events, as_known, surprises
from foldcast.forecasters.kronos import adapter
from foldcast.forecasters.kronos.checkpoint import Kronos
from foldcast.forecasters.kronos.inputs import Levels, Returns
from foldcast.forecasters.kronos.predictor import Predictor
from foldcast.forecasters.kronos.samples import TARGETS, Samples
from foldcast.forecasters.kronos.shapes import PredictorShape
from foldcast.forecasters.protocol import Training, Unavailable
from foldcast.keys import file_digest
from foldcast.market.history import History
from tests.forecasters.kit import COIN, CUT, END, HOUR, calendar, hourly, market, member, windows, with_releases
from tests.support import at, changed

EARLIER_CPI = [(f"2022-{month:02}-10 13:30", "CPI", {"actual": month % 3, "forecast": 1}) for month in range(1, 13)]


def channels(releases, start, hours, **leaders):
    """Rows for hourly closes from `start`."""
    instruments = {part: COIN.model_copy(update={"leader": part}) for part in leaders}
    closes = hourly(np.ones(hours + 1), end=at(start) + hours * HOUR)["closed_at"].to_numpy()
    return pl.DataFrame(
        Events(History(instruments, leaders, releases, END), "AAPL").channels(closes), list(CHANNELS), orient="row"
    )


def test_each_of_twenty_channels_is_fed():
    day = [
        ("2023-01-02 12:30", kind, {"actual": 3, "forecast": 1, "previous": 2.75})
        for kind in ("FOMC", "CPI", "NFP", "GDP", "PCE")
    ]
    payrolls = [(time, "NFP", figures) for time, _, figures in EARLIER_CPI]
    releases = calendar(*EARLIER_CPI, *payrolls, *day, ("2023-01-02 21:00", "EARNINGS", {"symbol": "AAPL"}))
    bars = hourly(np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum()), end=at("2023-01-03"))
    rows = channels(releases, "2023-01-02", 24, btc=bars, spy=bars, dxy=bars, vix=bars)
    assert rows.width == 20 and (rows.to_numpy() != 0).any(0).all()
    assert rows["fomc_hawkish_score"].max() == 1


def test_a_surprise_is_scaled_by_earlier_releases_alone():
    releases = calendar(*EARLIER_CPI, ("2023-01-10 13:30", "CPI", {"actual": 500, "forecast": 1}))
    scores = surprises(releases, "CPI")["value"]
    assert scores[:-1].equals(surprises(releases.head(-1), "CPI")["value"])
    assert scores[0] == pytest.approx(-1 / np.std([0, 1, -1, 0, 1], ddof=1)) and scores[-1] == 3


@pytest.mark.parametrize("time", ["13:00", "13:30"])
def test_a_flag_comes_one_close_before_the_release_and_its_surprise_one_after(time):
    releases = calendar(*EARLIER_CPI, (f"2023-01-10 {time}", "CPI", {"actual": 2, "forecast": 1}))
    rows = channels(releases, "2023-01-10 12:00", 3)
    assert rows["is_cpi"].to_list() == [0, 1, 0]
    assert (rows["cpi_surprise_z"] > 0).to_list() == [False, False, True]


def test_an_emergency_meeting_is_never_announced():
    cut = calendar(("2023-01-10 13:30", "FOMC", {"scheduled": False, "actual": 1.0, "previous": 1.5}))
    rows = channels(cut, "2023-01-10 10:00", 5)
    assert rows.head(4).equals(channels(calendar(), "2023-01-10 10:00", 4)) and rows["fomc_hawkish_score"][4] == -2


def test_the_rate_decision_flag_does_not_tell_whether_rates_will_change():
    def before(rate):
        return channels(
            calendar(("2023-01-10 19:00", "FOMC", {"actual": rate, "previous": 4.5})), "2023-01-10 17:00", 3
        )

    assert before(4.5).equals(before(5.0)) and before(4.5)["is_rate_decision"].to_list() == [0, 0, 1]


def test_another_companys_earnings_are_no_event():
    assert not channels(calendar(("2023-01-10 21:00", "EARNINGS", {"symbol": "MSFT"})), "2023-01-10 20:00", 3)[
        "is_earnings"
    ].sum()


def test_a_daily_leader_shows_from_its_close_and_is_masked_while_shut():
    closes = pl.datetime_range(at("2022-12-01 21:00"), at("2023-01-10 21:00"), "1d", eager=True)
    daily = hourly(np.r_[20 + np.arange(len(closes) - 1) % 2, 60]).with_columns(
        ts=closes.dt.truncate("1d"), closed_at=closes
    )
    rows = channels(calendar(), "2023-01-10 19:00", 4, vix=daily, spy=daily)
    assert (rows["vix_level_z"] == 3).to_list() == [False, False, True, True]
    assert (rows["spy_log_return_1h"] != 0).to_list() == [False, False, True, False]
    assert not channels(calendar(), "2023-02-01", 2, vix=daily)["vix_known"].sum()


@given(origin=st.integers(100, 8000))
def test_rows_are_the_same_from_the_whole_history_as_from_what_was_known(origin):
    closes = market().bars("SIM-COIN1")["closed_at"][origin - 48 : origin + 25]
    leaders = {"SIM-COIN1": "btc", "SIM-STOCK1": "spy", "SIM-FX1": "vix"}
    parts = {name: item.model_copy(update={"leader": leaders[name]}) for name, item in market().instruments.items()}
    whole = History(parts, {name: market().bars(name) for name in parts}, market().releases, END)
    later, then = (Events(known, "SIM-COIN1").channels(closes.to_numpy()) for known in (whole, whole.at(closes[48])))
    np.testing.assert_array_equal(as_known(later, 49), as_known(then, 49))
    assert later[49:, ~SCHEDULED].any() and not as_known(later, 49)[49:, ~SCHEDULED].any()


@pytest.mark.parametrize("inputs", [Levels(90, 512), Returns(90)])
def test_training_sees_what_a_forecast_sees_whatever_the_targets_do(inputs):
    bars, cut = market().bars("SIM-COIN1"), 5000
    prices = pl.col("open", "high", "low", "close")
    tenfold = bars.with_columns(prices * pl.when(pl.int_range(pl.len()) >= cut).then(10).otherwise(1))
    plain, moved = (
        Samples(history, ["SIM-COIN1"], inputs, 60, event_weight=5).batch(np.array([cut + inputs.warm_up]))
        for history in (market(), changed(market(), **{"SIM-COIN1": tenfold}))
    )
    assert torch.equal(plain.bars[:, :90], moved.bars[:, :90]) and not torch.equal(plain.bars[:, 90], moved.bars[:, 90])
    assert torch.equal(plain.events, moved.events) and not plain.events[:, 90:, ~SCHEDULED].any()
    assert plain.weights[:, 89:].all() and bool(plain.weights[:, :89].any()) is inputs.causal


def test_releases_are_drawn_more_often_but_never_from_the_holdout():
    samples = Samples(market().at(CUT), market().symbols(), Returns(16), 60, event_weight=5)
    cuts = samples.draw(np.random.default_rng(0), 2000)
    assert samples.closes[cuts + TARGETS - 1].max() < samples.closes[samples.holdout].min()
    assert samples.closes[samples.holdout + TARGETS - 1].max() <= np.datetime64(CUT.replace(tzinfo=None))
    assert (samples.batch(cuts).weights[:, 15:] == 5).any(1).float().mean() > 0.5


def test_the_validation_loss_sees_no_later_bar(local):
    predictor = Kronos.open(local).predictor.cpu().eval()
    ids = torch.randint(32, (1, 20, 2), generator=torch.Generator().manual_seed(0))
    other, conditions = torch.cat([ids[:, :11], 31 - ids[:, 11:]], 1), torch.zeros(1, 19, 16)
    first, second = (predictor.losses(sequence, conditions)[0] for sequence in (ids, other))
    assert torch.equal(first[:10], second[:10]) and (first[10:] != second[10:]).all()


@pytest.mark.parametrize("kind", ["local", "published"])
def test_an_untrained_adapter_equals_its_base_exactly(kind, local, published, tmp_path):
    name = "kronos-local-event" if kind == "local" else "kronos-event"
    event = member(name, published, folder=".", event={"steps": 0}, local_event={"steps": 0})
    event.fit(Training(market().at(CUT), "crypto", 0, None, local), tmp_path)
    base, batch = (
        event.base.load(local) if kind == "local" else event.base,
        windows("SIM-COIN1", event.context, kind="release"),
    )
    np.testing.assert_array_equal(event.load(tmp_path).forecast(batch), base.forecast(batch))


def test_the_adapter_of_kronos_base_has_rank_eight_on_the_blocks_q_and_v():
    shape = PredictorShape(d_model=832, n_heads=16, ff_dim=8, n_layers=12, s1_bits=2, s2_bits=2)
    tensors = adapter.trainable(adapter.attach(Kronos(None, Predictor(shape)), AdapterSettings()))
    sizes = {
        kind: sum(item.numel() for name, item in tensors.items() if kind in name) for kind in ("lora", "event", "dep")
    }
    assert sizes == {"lora": 319_488, "event": 17_472, "dep": 0} and len(tensors) == 12 * 4 + 2


def test_fine_tuning_is_repeatable_and_leaves_the_base_alone(local, tmp_path):
    for name in ("first", "second"):
        member("kronos-local-event", local).fit(Training(market().at(CUT), "equity", 0, None, local), tmp_path / name)
    assert file_digest(tmp_path / "first") == file_digest(tmp_path / "second")
    assert file_digest(tmp_path / "first" / "predictor") == file_digest(local / "predictor")
    assert all(tensor.any() for tensor in load_file(tmp_path / "first" / adapter.FILE).values())


@pytest.mark.parametrize(("steps", "promoted"), [(10, True), (0, False)])
def test_a_new_adapter_must_beat_the_one_in_force(local, tmp_path, steps, promoted):
    event = member("kronos-local-event", local, local_event={"learning_rate": 0.03, "refit_steps": steps})
    event.fit(Training(market().at(CUT), "crypto", 0, None, local), tmp_path / "old")
    fit = event.fit(Training(market().at(at("2023-04-01")), "crypto", 1, tmp_path / "old", local), tmp_path / "new")
    assert fit.promoted is promoted is (fit.metrics["holdout_loss"] < fit.metrics["incumbent_loss"])


@pytest.mark.parametrize(
    ("kept", "reason"),
    [(pl.lit(False), "no release calendar"), (pl.col("ts") > CUT, "within the release calendar"), (None, "no FOMC")],
)
def test_without_a_usable_calendar_the_member_is_missing(local, tmp_path, kept, reason):
    releases = market().releases.with_columns(headline=False) if kept is None else market().releases.filter(kept)
    training = Training(with_releases(market(), releases).at(CUT), "crypto", 0, None, local)
    with pytest.raises(Unavailable, match=reason):
        member("kronos-local-event", local).fit(training, tmp_path)


def test_beyond_the_calendars_ends_there_is_no_forecast(local):
    history = with_releases(market(), calendar(("2023-01-10", "CPI"), ("2023-02-10", "CPI"), ("2023-06-10", "CPI")))
    days = {"2023-01-09": False, "2023-01-11": True, "2023-03-01": True, "2023-05-01": False, "2023-06-11": False}
    covered = member("kronos-local-event", local).covers(history, "SIM-COIN1", pl.Series(list(map(at, days))))
    assert covered.tolist() == list(days.values())


def test_the_adapter_learns_to_widen_for_releases(tmp_path):
    sizes = {"tokenizer_steps": 150, "steps": 80, "batch": 16, "learning_rate": 0.01, "paths": 64}
    event = member(
        "kronos-local-event", tmp_path, local=sizes, local_event={"steps": 80, "batch": 16, "learning_rate": 0.02}
    )
    event.base.fit(Training(market().at(CUT), None, 0, None, None), tmp_path / "base")
    event.fit(Training(market().at(CUT), "forex_commodity", 0, None, tmp_path / "base"), tmp_path / "event")

    def widening(forecaster):
        batches = (
            [replace(w, steps=(1,)) for w in windows("SIM-FX1", event.context, 40, kind=kind)]
            for kind in ("release", "grid")
        )
        release, quiet = (np.ptp(forecaster.forecast(batch), axis=-1).mean() for batch in batches)
        return release / quiet

    assert widening(event.load(tmp_path / "event")) > max(1.5, 1.2 * widening(event.base.load(tmp_path / "base")))


def refit_samples(folder, fitted_through, cutoff):
    (folder / adapter.SPLIT).write_text(fitted_through)
    training = Training(market().at(at(cutoff)), "crypto", 0, folder, None)
    return adapter._samples(training, Returns(16), AdapterSettings())


def test_a_refit_off_the_schedule_learns_from_the_last_days(tmp_path):
    scheduled, tripped = (refit_samples(tmp_path, "2022-11-01", cutoff) for cutoff in ("2023-04-01", "2023-04-02"))
    assert scheduled.split < np.datetime64("2023-02-01") and tripped.split > np.datetime64("2023-03-28")
    assert (tripped.closes[tripped.draw(np.random.default_rng(0), 1000)] > np.datetime64("2023-03-15")).mean() > 0.2


def test_promotion_is_judged_on_bars_that_the_version_in_force_was_not_fitted_to(tmp_path):
    samples = refit_samples(tmp_path, "2023-03-15T01:00", "2023-04-01")
    assert samples.closes[samples.holdout].min() > np.datetime64("2023-03-15T01:00")
