"""Fixtures for all tests: a private cache, and real images where the development data is present."""

import os
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from tests import making

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("HANDFUL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

# With the base install, pytest runs the base tests: it leaves out those whose files import an extra.
NEEDING = {
    "torch": [
        "research",
        "tools",
        "release/test_stored_runs.py",
        "release/test_third_party.py",
        "release/test_surface.py",
    ],
    "fastapi": ["web", "test_docs.py"],
    "ray": ["jobs/test_ray.py"],
}
collect_ignore = [tests for module, files in NEEDING.items() if not find_spec(module) for tests in files]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDFUL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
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


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The path of an ONNX encoder that takes microseconds. It tells `making.pattern`s apart."""
    return making.write_tiny_encoder(tmp_path_factory.mktemp("encoder") / "tiny.onnx")


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """The demo's `examples/` and `new/`. Copy it before changing it."""
    from handful.demo.drawing import write_demo

    root = tmp_path_factory.mktemp("demo")
    write_demo(root)
    return root


@pytest.fixture
def patterns(tmp_path):
    """Three classes of eight, and `ant/wrong.png`, which is a bee."""
    root = making.write_patterns(tmp_path / "patterns", {"ant": 0, "bee": 1, "cat": 2}, range(8))
    making.pattern(1, 50).save(root / "ant" / "wrong.png")
    return root


@pytest.fixture
def run(capsys):
    """A function that runs a command in this process, checks its exit status, and returns (out, err)."""
    from handful.cli import main

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return call
