"""Numerai's files: Parquet tables in, a CSV of predictions out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from foldcast.errors import DataError, SourceError
from foldcast.files import replacing
from foldcast.tabular.table import EraTable, split_eras

BLOCK_COLUMNS = 32  # read at a time, so that the file is never in memory beside the table
SAMPLE_ROWS = 50_000
LEVELS = 255


def read_eras(*paths: Path | str, target: str = "target", purge: int | None = None) -> EraTable:
    """Read Parquet files with `era`, `feature_*` and `target`, and optionally `id` and `data_type`, as one table.

    `purge` is how many later eras a target overlaps: by default 4 weekly eras, or 12 for a target named `*_60`.
    """
    files = [Path(path) for path in paths]
    names = feature_names(files, target)
    with _reading(files):
        rows = _checked(pl.concat([_read_rows(file, target) for file in files], how="diagonal"))
        split = split_eras(rows, (12 if target.endswith("_60") else 4) if purge is None else purge)
        return EraTable(_read_features(files, names, rows.height, split.train), names, rows, split)


def write_submission(table: EraTable, prediction: np.ndarray, path: Path) -> None:
    """Write `id,prediction` for the unlabelled rows. Predictions are ranks within the era, between 0 and 1."""
    rows = table.rows.select("id", "era")[table.unlabelled].with_columns(prediction=prediction)
    rank = ((pl.col("prediction").rank() - 0.5) / pl.len()).over("era")
    not_a_formula = pl.col("id").str.replace(r"^([=+\-@\t\r])", "'$1")
    with replacing(path) as draft:
        rows.select(not_a_formula, rank).write_csv(draft)


def download(name: str, folder: Path) -> Path:
    """Fetch a dataset, such as `v5.0/train.parquet`, into `folder`. Only live data is fetched a second time."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise DataError(f"'{name}' is not the name of a Numerai dataset, such as v5.0/train.parquet")
    if path.is_file() and "live" not in path.name:
        return path
    try:
        from numerapi import NumerAPI
    except ImportError:
        raise DataError("downloading needs the numerai extra: pip install '.[numerai]' in the checkout") from None
    # A new folder each time: numerapi resumes a partial file without checking the server's certificate.
    with replacing(path) as draft, TemporaryDirectory(dir=path.parent) as scratch:
        try:
            Path(NumerAPI(verbosity="warning").download_dataset(name, str(Path(scratch, path.name)))).replace(draft)
        except (OSError, KeyError, ValueError) as error:
            raise SourceError(f"Numerai did not supply {name} ({error}): check the name and the connection") from None
    return path


@contextmanager
def _reading(files: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"cannot read {', '.join(map(str, files))} as Parquet tables of eras: {cause}") from None


def _scan(file: Path) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False)


def feature_names(files: Sequence[Path], target: str) -> list[str]:
    """The first file's features, once every file is known to hold them in the same form."""
    for file in files:
        if not file.is_file():
            raise DataError(f"{file} is not a file: name a Parquet file with --data")
    with _reading(files):
        schemas = [_scan(file).collect_schema() for file in files]
    names = [name for name in schemas[0] if name.startswith("feature_")]
    if not names:
        raise DataError(f"{files[0]} has no columns named feature_*")
    if not any(target in schema for schema in schemas):
        raise DataError(f"{files[0]} has no column '{target}': name the one to predict with --target")
    for file, schema in zip(files, schemas, strict=True):
        if missing := [name for name in ["era", *names] if name not in schema]:
            raise DataError(f"{file} lacks {len(missing)} of the columns needed, first '{missing[0]}'")
        for name in names:
            if not schema[name].is_numeric():
                raise DataError(f"{file}: '{name}' holds {schema[name]}, but features must be numbers")
            if schema[name].is_float() != schemas[0][name].is_float():
                raise DataError(f"'{name}' is on different scales in {files[0]} and {file}: use int8 files for both")
    return names


def _read_rows(file: Path, target: str) -> pl.DataFrame:
    schema = _scan(file).collect_schema()
    labels = [pl.col(name).cast(pl.String) for name in ("id", "era", "data_type") if name in schema]
    value = (pl.col(target) if target in schema else pl.lit(None)).cast(pl.Float32)
    return _scan(file).select(*labels, target=pl.when(value.is_finite()).then(value)).collect()


def _checked(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, numbered where they have no `id`."""
    if rows["era"].has_nulls():
        raise DataError(f"{rows['era'].null_count()} rows have no era: fill it in, or remove them")
    number = pl.int_range(pl.len()).cast(pl.String)
    rows = rows.with_columns(id=pl.coalesce("id", number) if "id" in rows else number).rechunk()
    if repeats := rows.height - rows.select("era", "id").hash_rows().n_unique():
        raise DataError(f"{repeats} rows repeat an id within an era: give each file, and each row, once")
    return rows


def _read_features(files: Sequence[Path], names: list[str], height: int, train: np.ndarray) -> np.ndarray:
    features = np.empty((height, len(names)), np.int8)
    sample = train[:: len(train) // SAMPLE_ROWS + 1]
    for start in range(0, len(names), BLOCK_COLUMNS):
        scans = [_scan(file).select(names[start : start + BLOCK_COLUMNS]) for file in files]
        block = pl.concat(scans, how="vertical_relaxed").collect()
        codes = pl.DataFrame([_encode(column, sample) for column in block])
        features[:, start : start + BLOCK_COLUMNS] = codes.to_numpy(order="c")
    return features


def _encode(column: pl.Series, sample: np.ndarray) -> pl.Series:
    """A feature as int8. Its levels, and the median that fills its gaps, come from training rows alone."""
    if column.dtype == pl.Int8 and not column.has_nulls():
        return column
    if column.dtype.is_float():
        column = pl.select(pl.when(column.is_finite()).then(column)).to_series()
    seen = np.sort(column.gather(sample).drop_nulls().to_numpy())
    if not len(seen):
        return pl.zeros(len(column), pl.Int8, eager=True).alias(column.name)
    column = column.fill_null(seen[len(seen) // 2].item())
    if column.dtype == pl.Int8:
        return column
    levels = np.unique(seen)
    if len(levels) > LEVELS:
        levels = np.unique(seen[np.linspace(0, len(seen) - 1, LEVELS).astype(int)])
    codes = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, column.to_numpy()) - len(levels) // 2
    return pl.Series(column.name, codes.astype(np.int8))
