"""foldcast's side of the pools benchmark: python -m benchmarks._pools_foldcast CASE."""

import json
import resource
import statistics
import sys
import time
from datetime import UTC, datetime

from benchmarks._pools_cases import COMPARED, FIRST_MINUTE, SURVEYS, TUTORIAL, minute_prices
from foldcast.pools.fingerprint import from_fingerprint
from foldcast.pools.optimiser import initial_state
from foldcast.pools.parameters import initialise
from foldcast.pools.prices import Prices
from foldcast.pools.replay import Leg, replay
from foldcast.pools.runtime import float64
from foldcast.pools.schedule import Refit
from foldcast.pools.training import Trainer, train


def prices_of(settings):
    start = datetime.fromisoformat(FIRST_MINUTE).replace(tzinfo=UTC)
    return Prices(settings.symbols, start, 1, minute_prices(len(settings.symbols)))


def peak_gb():
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)


@float64()
def one_update(fingerprint):
    settings = from_fingerprint(fingerprint)
    trainer = Trainer(Refit.of(settings, prices_of(settings), settings.start, settings.end))
    params = initialise(settings, trainer.pool.rule)
    state, wall, cpu = initial_state(trainer.recipe, params), [], []
    while len(wall) < 3 or (len(wall) < 200 and sum(wall[1:]) < 1):
        start = time.perf_counter(), time.process_time()
        objective = trainer.step(0, params, state)[2]
        wall.append(time.perf_counter() - start[0])
        cpu.append(time.process_time() - start[1])
    return {
        "seconds": min(wall),
        "cpu_seconds": round(statistics.median(cpu[1:]), 5),
        "first_call_cpu_seconds": round(cpu[0], 1),
        "form": trainer.pool.form,
        "objective": objective.tolist(),
        "gb": peak_gb(),
    }


def whole_run():
    """Every update, each followed by its validation, then the chosen pool on the days after."""
    settings = from_fingerprint(TUTORIAL).override({"training.early_stopping": False})
    prices = prices_of(settings)
    fit = train(Refit.of(settings, prices, settings.start, settings.end))
    replay([Leg(settings.end, settings, fit.params)], prices)
    return {"updates": len(fit.history), "cpu_seconds": round(time.process_time(), 1), "gb": peak_gb()}


def main(case):
    if case == "tutorial":
        return whole_run()
    work = SURVEYS.get(case) or {case: (COMPARED | {"fees-year": TUTORIAL})[case]}
    return {name: one_update(fingerprint) for name, fingerprint in work.items()}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
