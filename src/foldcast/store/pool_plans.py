"""The study of each pool."""

from datetime import datetime, timedelta

from foldcast.config.pools import PoolSettings
from foldcast.config.search import STACK, StudySettings
from foldcast.config.settings import Settings
from foldcast.errors import ConfigError, FoldcastError
from foldcast.keys import code_digest
from foldcast.pools.custom import source_key
from foldcast.pools.prices import Prices
from foldcast.search.folds import MIN_INNER_FOLDS, SHORTEST_DAYS
from foldcast.search.plan import Plan, check_space, checker, chosen, with_space
from foldcast.search.pool_subject import DEFAULTS, SEARCHABLE, SPACE, PoolSubject
from foldcast.search.promotion import pool_study
from foldcast.search.studies import declared_study
from foldcast.store.database import Store
from foldcast.store.pools import DEFAULT_POOL, declared, load_prices


def pool_plans(store: Store, settings: Settings, as_of: datetime) -> list[Plan]:
    pools = declared(store, settings)
    if unknown := sorted(set(settings.studies or ()) - {STACK, *pools, *(settings.pools or ())}):
        raise ConfigError(f"studies.{unknown[0]}: a study is named after what it tunes: {', '.join([STACK, *pools])}")
    # A pool saved by `foldcast pool` stays as it was saved, unless a study names it.
    eligible = {*([DEFAULT_POOL] if settings.pools is None else settings.pools), *(settings.studies or ())}
    studies = {name: declared_study(settings, name) for name in pools if name in eligible}
    return [_plan(store, settings, name, pools[name], study, as_of) for name, study in studies.items() if study]


def weighted_through(store: Store, pool: str) -> datetime | None:
    """The time of the pool's newest stored weights, even one after the store's as-of time."""
    return store.scalar("SELECT max(ts) FROM pool_weight_revisions WHERE pool = $pool", pool=pool)


def _plan(
    store: Store, settings: Settings, name: str, pool: PoolSettings, study: StudySettings, as_of: datetime
) -> Plan:
    if study.window_days:
        raise ConfigError(f"studies.{name}.window_days: a pool trains on its own train_days, so set that instead")
    study = study.model_copy(
        update={key: value for key, value in DEFAULTS.items() if key not in study.model_fields_set}
    )
    study = with_space(study, SPACE, (settings.pools or {}).get(name, PoolSettings.model_validate({})))
    check_space(study, check := checker(name, pool, SEARCHABLE))
    prices, cost = _prices(store, settings, pool, as_of), _cost(settings, pool)

    def subject(through: datetime) -> PoolSubject:
        assert prices is not None  # without them no block is due
        return PoolSubject(pool, prices.until(through), cost)

    return Plan(
        name=pool_study(name),
        study=study,
        evaluation=settings.evaluation,
        inputs={"pool": chosen(pool) | {"rule_source": source_key(pool)}, "cost": cost},
        code=code_digest("pools", libraries=("jax", "optax")),
        span=(_start(settings, study, prices), prices.end) if prices else None,
        known_by=lambda instant: prices.until(instant).key if prices else "",
        subject=subject,
        check=check,
        used_through=weighted_through(store, name),
    )


def _prices(store: Store, settings: Settings, pool: PoolSettings, as_of: datetime) -> Prices | None:
    try:
        return load_prices(store, pool, settings.symbols, as_of)
    except FoldcastError:  # the pools stage says what is wrong
        return None


def _start(settings: Settings, study: StudySettings, prices: Prices) -> datetime:
    """Early enough, where prices allow, for the first outer block to begin with the forecasts."""
    lead = timedelta(
        days=(MIN_INNER_FOLDS + 1.5) * SHORTEST_DAYS[study.inner_block] + 2 * settings.evaluation.embargo_days
    )
    return max(prices.first_fit, settings.forecast.start - lead)


def _cost(settings: Settings, pool: PoolSettings) -> float:
    """That of the dearest class among the pool's assets."""
    classes = {settings.symbols[symbol].asset_class for symbol in pool.symbols if symbol in settings.symbols}
    return max(settings.trading.costs[name] for name in classes or settings.trading.costs)
