"""How the pools run JAX: in float64 on the calling thread alone, with loops compiled whole."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from foldcast.errors import ConfigError

# By default XLA's CPU runtime dispatches each operation of a loop's body separately, at every step.
_WHOLE_LOOPS = f"--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold={2**40}"
# It also hands sums to YNNPACK, which is slow over an axis as short as a pool's assets, and leaves AVX-512 unused.
_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}


@contextmanager
def float64(device: str = "cpu") -> Iterator[None]:
    """Other threads, and this one afterwards, keep their own precision and device."""
    # XLA takes this option from the environment alone, when it starts. It changes speed, and no result.
    if "xla_backend_extra_options" not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {_WHOLE_LOOPS}".strip()
    try:
        chosen = jax.devices(device)[0]
    except RuntimeError:
        raise ConfigError(f"JAX finds no {device}: install its CUDA build, or set training.device to cpu") from None
    with jax.enable_x64(True), jax.default_device(chosen):
        yield


def compiled(*static: str) -> Callable[[Callable], Callable]:
    """`jax.jit` for an outermost function, whose `static` arguments are compiled in."""
    return lambda function: jax.jit(function, static_argnames=static, compiler_options=_OPTIONS)


def on_host(work: Callable[..., None], results: tuple[jax.ShapeDtypeStruct, ...], *inputs: Any) -> tuple:
    """Have `work(*results, *inputs)` fill the results, with NumPy views of XLA's own buffers.

    `jax.pure_callback` will not do: it runs on a thread without float64, and would round its arguments.
    """

    def call(_: Any, outputs: tuple, *buffers: Any) -> None:
        work(*map(np.asarray, (*outputs, *buffers)))

    return buffer_callback(call, results)(*inputs)


def running(combine: Callable, values: jax.Array) -> jax.Array:
    """The running sum or maximum along the first axis."""

    def step(total: jax.Array, value: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (combine(total, value),) * 2

    return jax.numpy.concatenate([values[:1], jax.lax.scan(step, values[0], values[1:])[1]])
