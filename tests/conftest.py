"""Fixtures for all tests: a private cache, and real images where the development data is present."""

import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("HANDFUL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDFUL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip("the development data is absent (set HANDFUL_TEST_DATA)")
    return DATA


@pytest.fixture(scope="session")
def image_set(real_data, tmp_path_factory):
    """A function from a set's name to its unpacked folder."""
    root = tmp_path_factory.mktemp("sets")

    def unpacked(name):
        if not (root / name).exists():
            with zipfile.ZipFile(real_data / "sets" / f"{name}.zip") as archive:
                archive.extractall(root / name)
        return root / name

    return unpacked
