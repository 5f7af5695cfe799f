"""From a Parquet file to validation predictions with foldcast: python _tabular_foldcast.py DATA OUT PARAMETERS."""

import json
import sys

import numpy as np

from foldcast.config.sweep import FAMILIES
from foldcast.tabular.numerai import read_eras
from foldcast.tabular.training import train

parameters = json.loads(sys.argv[3])
table = read_eras(sys.argv[1], purge=0)  # as the peer, which trains on every train era
fit = train(table, FAMILIES[parameters.get("model", "network")](**parameters))
np.save(sys.argv[2], fit.model.predict(table, np.concatenate([table.split.validation, table.split.holdout])))
