"""From a Parquet file to validation predictions with fastai: python _tabular_fastai.py DATA OUT PARAMETERS."""

import json
import sys

import numpy as np
import pandas as pd
from fastai.tabular.all import MSELossFlat, SaveModelCallback, TabularDataLoaders, set_seed, tabular_learner

parameters = json.loads(sys.argv[3])
set_seed(42, reproducible=True)
rows = pd.read_parquet(sys.argv[1])
loaders = TabularDataLoaders.from_df(
    rows,
    cont_names=[name for name in rows.columns if name.startswith("feature_")],
    y_names="target",
    valid_idx=np.flatnonzero(rows["data_type"] == "validation").tolist(),
    bs=parameters["batch_size"],
)
learner = tabular_learner(loaders, loss_func=MSELossFlat(), wd=parameters["wd"], cbs=SaveModelCallback())
learner.fit_one_cycle(parameters["epochs"], lr_max=parameters["learning_rate"])
np.save(sys.argv[2], learner.get_preds()[0].numpy().ravel())
