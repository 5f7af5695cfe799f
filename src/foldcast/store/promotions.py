"""The record of promoted winners."""

import json

from foldcast.search.promotion import Promotions
from foldcast.store.database import Store


def promoted(store: Store, study: str) -> Promotions:
    """The changes that had come into force by the store's as-of time."""
    rows = store.query("SELECT in_force_from, params FROM promotions WHERE study = $s ORDER BY 1", s=study)
    return Promotions(tuple((start, json.loads(params)) for start, params in rows.iter_rows()))
