"""The committed checkpoints, results and documentation agree with one another and with today's code."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.papers import tables as paper_tables
from handful.research.benchmark import COLUMNS, SUITES, Benchmark, read_results, result_rows
from handful.research.benchmark.results import SEED_COLUMNS
from handful.research.data import DATASETS
from handful.research.data.prepared import Staging
from handful.research.methods import METHODS
from handful.research.runs import load_run, stored_recipe
from handful.research.training.recipe_files import load_recipe

RESULTS = paper_tables.ROOT / "benchmarks" / "papers" / "results"
LARGER = ("mini_imagenet", "covariance", "covariance-84")


def test_the_checkpoints_are_small_and_come_from_the_laptop_recipes(checkpoints):
    sizes = [file.stat().st_size for file in checkpoints.rglob("*") if file.is_file()]
    assert sum(sizes) < 40e6 and max(sizes) < 25e6
    runs = {file.parent.name: load_run(file.parent) for file in checkpoints.glob("*/run.json")}
    assert {name.partition("/")[0] for suite in ("noise", "open-set") for name in SUITES.get(suite).methods} <= set(
        runs
    )
    for run in runs.values():
        assert run.recipe == load_recipe(run.recipe.method, "laptop")
        assert set(run.training_classes) == set(DATASETS.get("cifar_fs").classes["train"])


def test_the_larger_runs_come_from_todays_recipes_and_have_their_weights_or_a_hash(checkpoints):
    records = [file for name in (*LARGER, "records") for file in (checkpoints / name).rglob("run.json")]
    assert {"ideal-b", "snatcher-f", "snatcher-t", "snatcher-l"} <= {file.parent.name for file in records}
    for folder in (file.parent for file in records):
        recipe = stored_recipe(folder)
        assert recipe.model_copy(update={"seed": 0}) == load_recipe(recipe.method, recipe.name)
        assert (folder / ("weights.sha256" if "records" in folder.parts else "weights.safetensors")).is_file()


def test_the_runs_behind_the_headline_rows_keep_their_weights(checkpoints):
    for name in ("ideal-b", "ideal-t", "snatcher-t", "snatcher-l", "protonet", "protonet-cosine", "supervised"):
        assert load_run(checkpoints / "mini_imagenet" / name).recipe.method == name
    for name in ("handful", "centroids", "ideal-b", "snatcher-t", "snatcher-l"):
        assert load_run(checkpoints / "covariance-84" / name).recipe.method == name
    assert load_run(checkpoints / "covariance" / "handful").recipe.data == "cifar_fs"


def test_handful_and_its_controls_share_one_backbone_that_saw_only_training_classes(checkpoints):
    runs = [load_run(file.parent) for file in (checkpoints / "covariance-84").glob("*/run.json")]
    kernels = [tensor for run in runs for name, tensor in run.method.state_dict().items() if "blocks.3.0." in name]
    assert len(kernels) > len(runs) > 1 and all(kernel.equal(kernels[0]) for kernel in kernels)
    assert {run.training_classes for run in runs} == {tuple(sorted(DATASETS.get("mini_imagenet").classes["train"]))}


def test_every_method_has_its_rows_in_todays_columns():
    files = {file.stem: read_results(file) for file in RESULTS.glob("*.csv")}
    assert {tuple(rows[0]) for rows in files.values()} == {COLUMNS, COLUMNS + SEED_COLUMNS}
    for stem, name in {"noise": "ideal-1-4", "open_set": "snatcher-2", "open_world": "open-world"}.items():
        suite, rows = SUITES.get(name), files[f"cifar_fs_{stem}"]
        tasks = [condition.task for condition in suite.conditions]
        wanted = {(METHODS.get(each).title, t.shot, t.noise, t.rate) for each in suite.methods for t in tasks}
        assert wanted <= {(row["method"], row["shot"], row["noise"], row["rate"]) for row in rows}
        assert {row["episodes"] for row in rows} == {"600"}


def test_the_results_pages_are_generated_from_all_the_results():
    pages = "".join(page.read_text(encoding="utf-8") for page in paper_tables.PAGES)
    assert "| IDEAL-B, published | 74.63" in pages and paper_tables.regenerated(pages) == pages
    assert [file.name for file in RESULTS.glob("*.csv") if f"<!-- table {file.name} " not in pages] == []


def test_the_headline_verdict_follows_from_the_figures():
    assert paper_tables.against("the paper", 60.11 - 60.27) == "level with the paper"
    assert paper_tables.against("the control", 1.24) == "1.2 above the control"
    assert paper_tables.against("the control", -2.0) == "2.0 below the control"


def test_a_papers_table_of_several_data_sets_is_not_set_beneath_ours():
    with pytest.raises(ValueError, match="several data sets"):
        paper_tables.counterparts("IDEAL:6")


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


def test_the_shipped_head_counts_as_trained_on_some_of_fc100s_test_classes_and_on_no_others():
    seen = METHODS.get("calibrated").shipped_classes
    overlaps = {
        name: len(seen & set(DATASETS.get(name).classes["test"])) for name in ("cifar_fs", "fc100", "mini_imagenet")
    }
    assert overlaps == {"cifar_fs": 0, "fc100": 11, "mini_imagenet": 0}
