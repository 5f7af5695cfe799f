"""Search for a study's outer blocks, and score them."""

from pathlib import Path

from foldcast.search.folds import Fold
from foldcast.search.nested import NestedStudy
from foldcast.search.subject import Subject
from foldcast.search.trial import Params
from foldcast.search.work import score_block, search_block
from foldcast.store.ledger import as_json
from foldcast.tasks.base import compute_task


@compute_task
def search_blocks(folder: Path, nested: NestedStudy, blocks: dict[str, Fold], journals: Path) -> None:
    """Choose each block's settings on its inner folds. The journals let a killed search resume."""
    for key, outer in blocks.items():
        (folder / f"{key}.json").write_text(as_json(search_block(nested, outer, journals / key)), encoding="utf-8")


@compute_task
def score_blocks(folder: Path, subject: Subject, blocks: dict[str, tuple[Params, Fold]], seed: int) -> None:
    """Refit each block's choice on the permitted history, and trade the block once."""
    for key, (params, fold) in blocks.items():
        score_block(subject, params, fold, seed).write_parquet(folder / f"{key}.parquet")
