import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldcast.errors import DataError, SourceError
from foldcast.tabular.numerai import download, read_eras, write_submission
from foldcast.tabular.table import split_eras


def eras_of(rows, split):
    parts = split.train, split.validation, split.holdout
    return [rows["era"].gather(part).unique(maintain_order=True).to_list() for part in parts]


def marked(**counts):
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return pl.DataFrame({"era": [f"era{n + 1}" for n in range(len(kinds))], "data_type": kinds, "target": 0.5})


def saved(rows, path):
    rows.write_parquet(path)
    return path


@pytest.mark.parametrize(
    ("counts", "spans"),
    [
        ({"train": 20, "validation": 12}, [(1, 18), (21, 26), (29, 32)]),
        ({"train": 20, "validation": 8, "test": 3}, [(1, 18), (21, 26), (29, 31)]),
        ({"train": 30}, [(1, 16), (19, 24), (27, 30)]),
        ({"train": 20, "validation": 3}, [(1, 15), (18, 19), (22, 23)]),
    ],
)
def test_the_split_against_eras_written_out(counts, spans):
    rows = marked(**counts).reverse()
    expected = [[f"era{n}" for n in range(first, last + 1)] for first, last in spans]
    assert eras_of(rows, split_eras(rows, purge=2)) == expected


@given(st.integers(20, 60), st.integers(0, 30), st.integers(0, 4))
def test_no_target_overlaps_the_next_part(train, validation, purge):
    split = split_eras(marked(train=train, validation=validation), purge)
    assert split.validation[0] - split.train[-1] == split.holdout[0] - split.validation[-1] == purge + 1
    assert (split.purged_eras, split.holdout[-1]) == (2 * purge, train + validation - 1)


@pytest.mark.parametrize("count", [0, 1, 3, 12])
def test_too_few_eras_are_refused(count):
    with pytest.raises(DataError, match=f"{count} eras with a target are too few"):
        split_eras(marked(train=12).head(count), purge=4)


def test_validation_before_training_is_refused():
    with pytest.raises(DataError, match="era1 is marked validation, but train eras follow"):
        split_eras(marked(validation=10, train=20))


def test_separate_files_in_any_order_are_the_same_table(eras_file, table, tmp_path):
    rows = pl.read_parquet(eras_file)
    assert table.features.dtype == np.int8
    np.testing.assert_array_equal(table.features, rows.select("^feature_.*$").to_numpy())
    live = saved(rows.filter(data_type="live").drop("target").head(7), tmp_path / "live[1].parquet")
    files = [saved(rows.filter(data_type=kind), tmp_path / f"{kind}.parquet") for kind in ("validation", "train")]
    joined = read_eras(live, *files)
    assert (joined.key, len(joined.unlabelled)) == (table.key, 7)


def test_floats_become_ordered_levels_that_later_rows_cannot_move(eras_file, tmp_path):
    rows = pl.read_parquet(eras_file)
    wild = np.random.default_rng(0).standard_cauchy(rows.height)
    gaps = pl.when(pl.int_range(pl.len()) > 0).then("feature_2")
    rows = rows.with_columns(pl.col("feature_0") / 4, gaps, feature_1=wild, feature_3=float("nan"))
    first = read_eras(saved(rows, tmp_path / "a.parquet"))
    np.testing.assert_array_equal(first.features[:, 0], rows["feature_0"] * 4 - 2)
    assert (np.diff(first.features[wild.argsort(), 1].astype(int)) >= 0).all()
    assert len(set(first.features[:, 1])) > 250
    assert first.features[0, 2:4].tolist() == [2, 0]
    later = pl.when(data_type="train").then("feature_1").otherwise(1e9)
    second = read_eras(saved(rows.with_columns(later), tmp_path / "b.parquet"))
    np.testing.assert_array_equal(first.features[first.split.train], second.features[second.split.train])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop("era"), "first 'era'"),
        (lambda rows: rows.drop("target"), "no column 'target'"),
        (lambda rows: rows.drop("^feature_.*$"), "no columns named feature_"),
        (lambda rows: rows.with_columns(feature_3=pl.lit("high")), "'feature_3' holds String"),
        (lambda rows: rows.with_columns(pl.col("era").shift()), "1 rows have no era"),
        (lambda rows: rows.with_columns(target=pl.lit("up")), "cannot read"),
        (lambda rows: pl.concat([rows, rows.head(3)]), "3 rows repeat an id"),
        (lambda rows: rows.clear(), "0 eras with a target"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(eras_file, tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        read_eras(saved(change(pl.read_parquet(eras_file)), tmp_path / "bad.parquet"))


def test_bad_files_are_refused(eras_file, tmp_path):
    (tmp_path / "text.parquet").write_text("era,target\n1,0.5\n")
    floats = saved(pl.read_parquet(eras_file).with_columns(pl.col("feature_0") / 4), tmp_path / "floats.parquet")
    for other, message in [("absent", "not a file"), ("text.parquet", "cannot read"), (floats, "different scales")]:
        with pytest.raises(DataError, match=message):
            read_eras(eras_file, tmp_path / other)


def test_a_submission_ranks_the_unlabelled_rows(eras_file, tmp_path):
    rows = pl.read_parquet(eras_file).head(-56).with_columns(pl.col("id").replace("n3603", "=1+1"))
    write_submission(read_eras(saved(rows, tmp_path / "a.parquet")), np.array([7, -3, 0, 9.0]), tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["id,prediction", "n3600,0.625", "n3601,0.125", "n3602,0.375", "'=1+1,0.875"]


def test_numerais_own_samples(shared):
    table = read_eras(shared / "market/numerai/legacy_50_features.parquet", purge=0)
    spans = [(eras[0], eras[-1]) for eras in eras_of(table.rows, table.split)]
    assert spans == [("era1", "era120"), ("era121", "era128"), ("era129", "era132")]
    assert (table.features.shape, len(table.unlabelled)) == ((8281, 50), 2755)
    wide = read_eras(shared / "market/numerai/schema_10_rows.parquet", purge=0)
    assert wide.features.shape == (10, 1050)


@pytest.fixture
def numerai(monkeypatch, eras_file):
    """A local stand-in for Numerai's API and file store. Yields the names asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["variables"]["filename"])
            known = asked[-1].startswith("v5.0/")
            reply = {"data": {"dataset": f"{address}/file"}} if known else {"errors": [{"message": "no such file"}]}
            self.reply(json.dumps(reply).encode())

        def do_GET(self):
            self.reply(eras_file.read_bytes())

        def reply(self, body):
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("numerapi.base_api.API_TOURNAMENT_URL", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield asked
        server.shutdown()


def test_only_live_data_is_downloaded_twice(numerai, tmp_path, table):
    for name in ["v5.0/train.parquet", "v5.0/live.parquet"] * 2:
        assert read_eras(download(name, tmp_path)).key == table.key
    assert numerai == ["v5.0/train.parquet", "v5.0/live.parquet", "v5.0/live.parquet"]
    assert sorted(file.name for file in (tmp_path / "v5.0").iterdir()) == ["live.parquet", "train.parquet"]


def test_a_bad_dataset_name_is_refused(numerai, tmp_path):
    with pytest.raises(SourceError, match="no such file"):
        download("v0/train.parquet", tmp_path)
    with pytest.raises(DataError, match="not the name of a Numerai dataset"):
        download("../train.parquet", tmp_path / "numerai")
