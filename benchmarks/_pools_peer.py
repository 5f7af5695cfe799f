"""Time one of quantammsim's training updates. Runs in its own environment: python _pools_peer.py CASE."""

import copy
import json
import os
import resource
import sys
import time

import jax
import numpy as np
from _pools_cases import COMPARED, DAY, minute_prices

jax.config.update("jax_enable_x64", True)


def build(case):
    """The update as `train_on_historic_data` puts it together, with its arguments."""
    from jax.tree_util import Partial
    from quantammsim.core_simulator.forward_pass import forward_pass
    from quantammsim.core_simulator.param_utils import recursive_default_set
    from quantammsim.pools.creator import create_pool
    from quantammsim.runners import jax_runners as runners
    from quantammsim.runners.default_run_fingerprint import run_fingerprint_defaults

    fingerprint = copy.deepcopy(COMPARED[case])
    recursive_default_set(fingerprint, run_fingerprint_defaults)
    options, assets = fingerprint["optimisation_settings"], len(fingerprint["tokens"])
    minutes = np.datetime64(fingerprint["endDateString"], "m") - np.datetime64(fingerprint["startDateString"], "m")
    rows = int(minutes.astype(int)) + 1
    bout = rows - int(rows * options["val_fraction"]) - fingerprint["bout_offset"]
    pool, signatures = create_pool(fingerprint["rule"]), runners.get_sig_variations(assets)
    params = pool.init_parameters(
        pool.get_initial_values(fingerprint), fingerprint, assets, options["n_parameter_sets"]
    )
    overrides = {"n_assets": assets, "training_data_kind": "historic", "do_trades": False}
    static = runners.create_static_dict(
        fingerprint, bout_length=bout, all_sig_variations=signatures, overrides=overrides
    )
    optimiser, axes = runners.create_optimizer_chain(fingerprint), pool.make_vmap_in_axes(params)
    state = jax.vmap(optimiser.init, in_axes=[axes])(params)
    step = Partial(forward_pass, static_dict=runners.Hashabledict(static), pool=pool)
    update = runners.build_scan_update_with_optax(step, optimiser, axes, runners.create_opt_state_in_axes_dict(state))
    offsets = np.random.default_rng(0).choice(fingerprint["bout_offset"], options["batch_size"], replace=False)
    starts = np.column_stack([365 * DAY + offsets, np.zeros_like(offsets)])
    prices = jax.numpy.asarray(minute_prices(assets)[: 367 * DAY + rows])
    return jax.jit(update), (params, starts, options["base_lr"], state, prices)


def main(case):
    update, arguments = build(case)
    update = update.lower(*arguments).compile()
    needed = update.memory_analysis().temp_size_in_bytes / 1e9
    if needed > float(os.environ.get("FOLDCAST_PEER_GB", 10)):
        sys.exit(f"quantammsim needs {needed:.1f} GB for {case}: raise FOLDCAST_PEER_GB to allow it")
    times = []
    while len(times) < 2 or (len(times) < 4 and sum(times) < 8):
        start = time.perf_counter(), time.process_time()
        objective = jax.block_until_ready(update(*arguments))[1]
        times.append(time.perf_counter() - start[0])
    usage = {
        "cpu_seconds": time.process_time() - start[1],
        "gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    print(json.dumps({"seconds": min(times), "objective": objective.tolist()} | usage))


if __name__ == "__main__":
    main(sys.argv[1])
