import pytest


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A folder laid out like the published checkpoints, with narrow random models."""
    from benchmarks._inputs import write_random_weights

    folder = tmp_path_factory.mktemp("published")
    sizes = {"d_model": 32, "n_heads": 2, "ff_dim": 64, "s1_bits": 5, "s2_bits": 5}
    write_random_weights(folder, "Kronos-base", "Kronos-small", "Kronos-mini", n_layers=2, **sizes)
    write_random_weights(
        folder, "Kronos-Tokenizer-base", "Kronos-Tokenizer-2k", n_enc_layers=2, n_dec_layers=2, **sizes
    )
    return folder


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """The folder of a barely trained local model."""
    from foldcast.forecasters.protocol import Training
    from tests.forecasters import kit

    folder = tmp_path_factory.mktemp("local")
    kit.member("kronos-local", folder).fit(Training(kit.market().at(kit.CUT), None, 0, None, None), folder)
    return folder


@pytest.fixture(scope="session")
def tiny_chronos(tmp_path_factory):
    from tests.forecasters import kit

    return kit.write_tiny_chronos(tmp_path_factory.mktemp("chronos"))


@pytest.fixture(scope="session")
def real_chronos():
    """Skips where the hub does not serve Chronos-2."""
    from foldcast.config.members import ChronosSettings
    from foldcast.errors import ModelError
    from foldcast.forecasters.weights import locate

    try:
        locate(ChronosSettings().model, "")
    except ModelError as error:
        pytest.skip(str(error))
