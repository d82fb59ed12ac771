import shutil

import numpy as np
import pytest

from tests.fpga.making import compact_network, random_bins, synthesize, write_model

FEATURES = 7


@pytest.fixture(scope="package", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache with spaces")))
        yield


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """A small compact model with three attack classes, an odd feature count and one fine feature."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, FEATURES)) * 2
    rows[:, 0] = random.uniform(1000, 1003, len(rows))
    rows = rows[random.integers(150, size=len(rows))]  # as in real traffic, rows repeat
    folder = tmp_path_factory.mktemp("modèle d'essai") / "model"
    return write_model(folder, compact_network(FEATURES, 4), random_bins(FEATURES, random, fine=True), rows)


@pytest.fixture(scope="package")
def bundle(own_cache, model):
    synthesize(model, model.parent / "my bundle")
    return model.parent / "my bundle"


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")
