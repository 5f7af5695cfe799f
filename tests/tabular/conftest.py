import pytest

from foldcast.tabular.numerai import read_eras
from foldcast.tabular.planted import write_planted


@pytest.fixture(scope="session")
def eras_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("eras") / "eras.parquet"
    write_planted(path, eras=60, rows=60, features=12, signal=0.6)
    return path


@pytest.fixture(scope="session")
def table(eras_file):
    return read_eras(eras_file)
