"""One forecast of Kronos-base's shape: context 488, 30 paths, float32, the same random weights on both sides."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks._inputs import windows, write_random_weights
from benchmarks.harness import Result, best_of
from foldcast.config.members import KronosSettings
from foldcast.forecasters.dense import Dense, best_device, freeze
from foldcast.forecasters.kronos.members import Published

CONTEXT, PATHS = 488, 30
CASES = {"1-step": (1, PATHS), "24-steps": (24, 2)}  # steps, and the paths that the peer is timed on


def run(peer: Path | None, cases: list[str]) -> Iterable[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder, (window,) = Path(name), windows(1, CONTEXT)
        write_random_weights(folder, "Kronos-base", "Kronos-Tokenizer-base")
        window.bars.drop("closed_at").write_csv(folder / "bars.csv")
        member = Published("base", KronosSettings(folder=name, context=CONTEXT, paths=PATHS), folder)
        for case in (case for case in CASES if case in cases or not cases):
            steps, peer_paths = CASES[case]
            forecast = partial(member.forecast, [replace(window, steps=(steps,))])
            flops = product_flops(forecast)
            seconds, floor = best_of(forecast, 5), flops / peak_flops()
            details = {
                "device": str(best_device()),
                "threads": torch.get_num_threads(),
                "matrix_product_floor_seconds": round(floor, 3),
                "times_the_floor": round(seconds / floor, 2),
            }
            theirs = peer and peer_seconds(peer.resolve(), folder, peer_paths, steps) * PATHS / peer_paths
            scaled = "" if peer_paths == PATHS else f", timed on {peer_paths} paths and scaled to {PATHS}"
            yield Result(case, seconds, f"shiyu-coder/Kronos{scaled}", theirs, details)


def peer_seconds(peer: Path, folder: Path, paths: int, steps: int) -> float:
    script, counts = Path(__file__).resolve().with_name("_kronos_peer.py"), (torch.get_num_threads(), paths, steps)
    command = [peer / ".venv" / "bin" / "python", script, folder, folder / "bars.csv", *map(str, counts)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    output = subprocess.run(command, cwd=peer, env=offline, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(output.split()[-1])


def product_flops(work: partial) -> int:
    """The operations of all linear layers in one call. Attention is left out, so the floor is a low one."""
    counts = []

    def count(layer: torch.nn.Module, _: object, output: torch.Tensor) -> None:
        if isinstance(layer, Dense):
            counts.append(2 * output.numel() * layer.in_features)

    work()
    with torch.nn.modules.module.register_module_forward_hook(count):
        work()
    return sum(counts)


@torch.inference_mode()
def peak_flops() -> float:
    """Operations a second in one large product, by the faster of PyTorch's two kernels."""
    rows, weight = (torch.randn(size, 832, device=best_device()) for size in (2048, 2048))
    layer = Dense.holding(weight)
    freeze(layer)
    products = (lambda: layer(rows)[0, 0].item()), (lambda: (rows @ weight.T)[0, 0].item())
    return 2 * 2048 * 2048 * 832 / min(best_of(product, 10) for product in products)
