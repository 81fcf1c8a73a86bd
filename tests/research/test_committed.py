"""The committed checkpoints, results and documentation agree with one another and with today's code."""

import numpy as np
import pytest
from PIL import Image

from benchmarks import paper_tables
from handful.research.benchmark import SUITES, Benchmark, read_results, result_rows
from handful.research.data import DATASETS
from handful.research.data.prepared import Staging
from handful.research.runs import load_run
from handful.research.training.recipe_files import load_recipe

RESULTS = paper_tables.ROOT / "benchmarks" / "results"


def test_the_checkpoints_are_small_and_come_from_the_laptop_recipes(checkpoints):
    assert sum(file.stat().st_size for file in checkpoints.rglob("*") if file.is_file()) < 15e6
    runs = {file.parent.name: load_run(file.parent) for file in checkpoints.glob("*/run.json")}
    assert {name.partition("/")[0] for suite in ("noise", "open-set") for name in SUITES.get(suite).methods} <= set(
        runs
    )
    for run in runs.values():
        assert run.recipe == load_recipe(run.recipe.method, "laptop")
        assert set(run.training_classes) == set(DATASETS.get("cifar_fs").classes["train"])


def test_the_results_page_is_generated_from_the_results():
    page = paper_tables.PAGE.read_text(encoding="utf-8")
    assert "| IDEAL-B, published | 74.63" in page and paper_tables.regenerated(page) == page


def test_the_checkpoint_gives_ideals_committed_rows(checkpoints, real_data, tmp_path, monkeypatch):
    def images():
        for name in DATASETS.get("cifar_fs").classes["test"]:
            sheet = np.asarray(Image.open(real_data / "cifar100" / f"{name}.webp").convert("RGB"))
            yield from (
                ("test", name, tile) for tile in sheet.reshape(20, 32, 30, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
            )

    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path))
    Staging(images(), tmp_path).store(tmp_path / "data" / "cifar_fs", "cifar_fs", "CIFAR-FS")
    rows = result_rows(Benchmark([load_run(checkpoints / "ideal-b")]).measure(SUITES.get("noise").conditions[:5]))
    committed = [row for row in read_results(RESULTS / "cifar_fs_noise.csv") if row["method"] == "IDEAL-B"]
    assert [row["value"] for row in rows] == pytest.approx([row["value"] for row in committed[:5]], abs=0.03)
