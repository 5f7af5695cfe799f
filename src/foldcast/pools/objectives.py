"""What training maximises. Each objective asks its bouts for just the rows it needs, and gives (sets, bouts)."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldcast.errors import DataError
from foldcast.pools.runtime import on_host, running
from foldcast.pools.simulation import Bouts

YEAR = 365
WINDOWS = {"daily": 1, "weekly": 7, "monthly": 30}


def reads_every_row(name: str) -> bool:
    return not (name in ("daily_log_sharpe", "daily_sharpe") or "returns" in name or name.endswith("_trad"))


def _require(bouts: Bouts, days: int) -> None:
    if bouts.rows <= days * bouts.pool.day:
        raise DataError(
            f"the objective needs over {days} days, and a bout or the validation part has"
            f" {bouts.rows / bouts.pool.day:.1f}: lengthen the span, or change bout_offset_minutes or val_fraction"
        )


def _returns(values: Array) -> Array:
    return values[1:] / values[:-1] - 1


def _days(bouts: Bouts) -> np.ndarray:
    _require(bouts, 2)
    return np.arange(0, bouts.rows, bouts.pool.day)


def _sharpe(returns: Array, periods: float, slack: float = 0) -> Array:
    """Flat returns score 0, with a finite gradient."""
    return np.sqrt(periods) * returns.mean(0) / (jnp.sqrt(returns.var(0) + 1e-60) + slack)


def daily_log_sharpe(bouts: Bouts) -> Array:
    return _sharpe(bouts.log_returns(_days(bouts)), YEAR, 1e-8)


def _ends(bouts: Bouts) -> np.ndarray:
    return np.array([0, bouts.rows - 1])


def _growth(bouts: Bouts) -> Array:
    first, last = bouts.values(_ends(bouts))
    return last / first


def _growth_over_holding(bouts: Bouts) -> Array:
    (opening, closing), prices = bouts.reserves(_ends(bouts)), bouts.prices(_ends(bouts))[1]
    return (closing * prices).sum(0) / (jax.lax.stop_gradient(opening) * prices).sum(0)


def _growth_over_uniform_holding(bouts: Bouts) -> Array:
    first, last = bouts.prices(_ends(bouts))
    return _growth(bouts) / (last / first).mean(0)


def _total(growth: Callable[[Bouts], Array], bouts: Bouts) -> Array:
    return growth(bouts) - 1


def _annualised(growth: Callable[[Bouts], Array], bouts: Bouts) -> Array:
    return growth(bouts) ** (YEAR * bouts.pool.day / (bouts.rows - 1)) - 1


def _annual_return(bouts: Bouts, values: Array) -> Array:
    return (values[-1] / values[0]) ** (YEAR * bouts.pool.day / bouts.rows) - 1


def _windows(bouts: Bouts, series: Array, days: int) -> Array:
    """Complete, consecutive windows: (rows of a window, windows, sets, bouts)."""
    size = days * bouts.pool.day
    _require(bouts, days if len(series) < size else 0)
    return series[: len(series) // size * size].reshape(-1, size, *series.shape[1:]).swapaxes(0, 1)


def _drawdowns(values: Array) -> Array:
    return values / running(lambda peak, value: jnp.where(value > peak, value, peak), values) - 1


def _over_drawdown(days: int | None, bouts: Bouts) -> Array:
    values = bouts.values()
    worst = _drawdowns(_windows(bouts, values, days)).min(0).mean(0) if days else _drawdowns(values).min(0)
    return _annual_return(bouts, values) / -worst


def _greatest_drawdown(bouts: Bouts) -> Array:
    values = bouts.values()
    return values.min(0) / values[0] - 1


def _ulcer(bouts: Bouts) -> Array:
    return -jnp.sqrt((_drawdowns(_windows(bouts, bouts.values(), 30)) ** 2).mean(0) + 1e-60).mean(0)


def _quantile(samples: Array, level: float) -> Array:
    """Along the first axis. NumPy selects the two neighbours many times faster than XLA sorts."""
    position = level * (len(samples) - 1)
    ranks = [int(position), min(int(position) + 1, len(samples) - 1)]

    def select(chosen: np.ndarray, values: np.ndarray) -> None:
        lowest = values.argpartition(ranks[1])[..., : ranks[1] + 1]
        chosen[...] = np.take_along_axis(lowest, np.take_along_axis(values, lowest, -1).argsort()[..., ranks], -1)

    def on_cpu(values: Array) -> Array:
        return on_host(select, (jax.ShapeDtypeStruct((*values.shape[:-1], 2), int),), values)[0]

    samples = jnp.moveaxis(samples, 0, -1)
    chosen = jax.lax.platform_dependent(
        jax.lax.stop_gradient(samples), cpu=on_cpu, default=lambda values: values.argsort()[..., np.array(ranks)]
    )
    return jnp.take_along_axis(samples, chosen, -1) @ np.array([1 - position % 1, position % 1])


def _bar_var(bouts: Bouts, values: Array, days: int, level: float = 0.05) -> Array:
    if days * bouts.pool.day == 1:
        raise DataError("a day of daily bars has no returns within it: use a weekly objective, or daily_var_95%_trad")
    return _quantile(_returns(_windows(bouts, values, days)), level).mean(0)


def _window_ends(bouts: Bouts, days: int) -> tuple[Array, Array]:
    """The first and last value of each window."""
    size = days * bouts.pool.day
    _require(bouts, 2 * days if bouts.rows < 2 * size else 0)
    values = bouts.values((np.arange(bouts.rows // size)[:, None] * size + [0, size - 1]).ravel())
    return values[::2], values[1::2]


def _value_at_risk(days: int, level: float, traditional: bool, bouts: Bouts) -> Array:
    if traditional:
        return _quantile(_returns(_window_ends(bouts, days)[1]), level)
    return _bar_var(bouts, bouts.values(), days, level)


def _over_risk(bouts: Bouts, reward: Array, risk: Array, days: int) -> Array:
    return -reward / (risk * np.sqrt(YEAR * bouts.pool.day / (bouts.rows * days)))


def _raroc(days: int, bouts: Bouts) -> Array:
    values = bouts.values()
    return _over_risk(bouts, _annual_return(bouts, values), _bar_var(bouts, values, days), days)


def _rovar(days: int, traditional: bool, bouts: Bouts) -> Array:
    if days * bouts.pool.day == 1:
        raise DataError("a daily window of daily bars has no return within it: use a weekly or monthly rovar")
    if traditional:
        first, last = _window_ends(bouts, days)
        risk = _quantile(_returns(last), 0.05)
    else:
        values = bouts.values()
        windows, risk = _windows(bouts, values, days), _bar_var(bouts, values, days)
        first, last = windows[0], windows[-1]
    return _over_risk(bouts, ((last / first) ** (YEAR / days) - 1).mean(0), risk, days)


_GROWTHS = {
    "returns": _growth,
    "returns_over_hodl": _growth_over_holding,
    "returns_over_uniform_hodl": _growth_over_uniform_holding,
}
_STYLES = {"": False, "_trad": True}
OBJECTIVES: dict[str, Callable[[Bouts], Array]] = {
    "daily_log_sharpe": daily_log_sharpe,
    "daily_sharpe": lambda bouts: _sharpe(_returns(bouts.values(_days(bouts))), YEAR),
    "sharpe": lambda bouts: _sharpe(_returns(bouts.values()), YEAR * bouts.pool.day),
    **{name: partial(_total, growth) for name, growth in _GROWTHS.items()},
    **{f"annualised_{name}": partial(_annualised, growth) for name, growth in _GROWTHS.items()},
    "greatest_draw_down": _greatest_drawdown,
    "weekly_max_drawdown": lambda bouts: _drawdowns(_windows(bouts, bouts.values(), 7)).min((0, 1)),
    "calmar": partial(_over_drawdown, None),
    "sterling": partial(_over_drawdown, 30),
    "ulcer": _ulcer,
    **{
        f"{window}_var_{percent}%{suffix}": partial(_value_at_risk, WINDOWS[window], (100 - percent) / 100, traditional)
        for window in ("daily", "weekly")
        for percent in (95, 99)
        for suffix, traditional in _STYLES.items()
    },
    **{f"{window}_raroc": partial(_raroc, WINDOWS[window]) for window in ("daily", "weekly")},
    **{
        f"{window}_rovar{suffix}": partial(_rovar, days, traditional)
        for window, days in WINDOWS.items()
        for suffix, traditional in _STYLES.items()
    },
}
