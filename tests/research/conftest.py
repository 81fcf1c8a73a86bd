"""A small synthetic data set, and every method's smoke run on it."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from handful.cli.app import main
from handful.research.data import prepare_dataset
from handful.research.methods import METHODS
from handful.research.training.recipe_files import load_recipe
from handful.research.training.trainer import Trainer, start_fabric

CLASSES = {"train": 8, "val": 6, "test": 11}
EXPORTED = ("ideal-b", "snatcher-l")  # exporting is slow, and the committed checkpoints cover the others


@pytest.fixture(scope="session")
def checkpoints():
    return Path(__file__).parents[2] / "checkpoints"


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory):
    """`<split>/<class>/<image>`: each class is a pattern of 16 colours, under heavy noise."""
    root, random = tmp_path_factory.mktemp("toy"), np.random.default_rng(0)
    for split, count in CLASSES.items():
        for label in range(count):
            folder, pattern = root / split / f"{split}{label:02d}", random.normal(128, 25, (4, 4, 3))
            folder.mkdir(parents=True)
            for number in range(28):
                pixels = (pattern + random.normal(0, 30, pattern.shape)).repeat(8, 0).repeat(8, 1)
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:02d}.png")
    return root


@pytest.fixture(scope="session")
def toy(toy_folder):
    return prepare_dataset("toy", toy_folder, size=32)


@pytest.fixture(scope="session")
def trainer():
    """A function from a folder of runs to a trainer on the CPU."""
    return lambda runs, export=False, **options: Trainer(runs, start_fabric("cpu"), export=export, **options)


@pytest.fixture(scope="session")
def smoke_runs(toy, trainer, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    for name in dict.fromkeys([*EXPORTED, *METHODS.names()]):
        trainer(runs, export=name in EXPORTED).train(load_recipe(name, "smoke", data="toy"))
    return runs


@pytest.fixture
def command(capsys):
    """Runs `handful` in this process, and returns its exit status, its output and its notes."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run
