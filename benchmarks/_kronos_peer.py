"""Time the authors' Kronos. Runs in their checkout, with their environment: WEIGHTS BARS THREADS PATHS STEPS."""

import sys
import time

import pandas as pd
import torch

sys.path.insert(0, ".")
from model import Kronos, KronosPredictor, KronosTokenizer

weights, file = sys.argv[1:3]
threads, paths, steps = map(int, sys.argv[3:])
torch.set_num_threads(threads)
model = Kronos.from_pretrained(f"{weights}/Kronos-base").eval()
tokenizer = KronosTokenizer.from_pretrained(f"{weights}/Kronos-Tokenizer-base").eval()
predictor = KronosPredictor(model, tokenizer, max_context=512)
bars = pd.read_csv(file, parse_dates=["ts"])


def seconds(paths, steps):
    ahead = pd.Series(pd.date_range(bars["ts"].iloc[-1], periods=steps + 1, freq="h")[1:])
    start = time.perf_counter()
    predictor.predict(bars, bars["ts"], ahead, steps, top_p=1.0, sample_count=paths, verbose=False)
    return time.perf_counter() - start


seconds(1, 1)
print(seconds(paths, steps))
