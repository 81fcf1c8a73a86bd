import csv
import json
import shutil
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from handful.model.exported_options import NOT_CARRIED, options_record
from handful.model.model_file import load_model
from handful.model.options import FitOptions
from handful.sources import find_examples
from tests.making import pattern
from tests.web.driving import contents, kinds, png, write_files

ODD_LABEL = "=../é,"


@pytest.fixture
def server(review, patterns, tmp_path):
    shutil.copy(patterns / "ant" / "1.png", patterns / "ant" / "twin.png")
    (patterns / "ant" / "broken.png").write_text("no image")
    opened = review(patterns, output=tmp_path / "reviewed.handful")
    opened.drop({"../0.png": png(5, 0)})
    opened.act("label", "ant/0.png", label="bee", proposed=[opened.images()["ant/0.png"]["id"]])
    opened.act("exclude", "ant/wrong.png")
    opened.act("rate", rate=0.3)
    opened.act("label", "../0.png", label=ODD_LABEL)
    return opened


def expected():
    """(label, content) of what should be exported."""
    pairs = {(label, png(kind, n)) for kind, label in enumerate(["ant", "bee", "cat"]) for n in range(8)}
    return sorted([*pairs - {("ant", png(0, 0))}, ("bee", png(0, 0)), (ODD_LABEL, png(5, 0)), ("ant", png(0, 1))])


def found(source):
    examples = find_examples(source)
    return sorted((label, path.read_bytes()) for label, path in zip(examples.labels, examples.paths, strict=True))


def test_the_corrected_table_can_be_fitted_from_where_it_lies(server, patterns, tiny_encoder, tmp_path, run):
    table = tmp_path / "out" / "corrected.csv"
    run("review", patterns, "--encoder", tiny_encoder, "--export", table)
    assert found(table) == expected()
    assert "'=../é," in table.read_text("utf-8-sig")


def test_the_corrected_folder_and_archive_leave_the_originals_alone(server, patterns, tiny_encoder, tmp_path, run):
    originals, target = contents(patterns), tmp_path / "corrected"
    for place in (target, tmp_path / "corrected.zip"):
        run("review", patterns, "--encoder", tiny_encoder, "--export", place)
    assert found(target) == expected()
    assert [contents(target)[name] for name in ("bee/0.png", "bee/0 (2).png")] == [png(1, 0), png(0, 0)]
    assert contents(target)["=.._é,/0.png"] == png(5, 0)
    assert contents(patterns) == originals
    with zipfile.ZipFile(tmp_path / "corrected.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == contents(target)


@pytest.mark.parametrize("name", ["corrected.csv", "corrected.zip", "corrected"])
def test_an_export_fits_to_the_reviewed_model_whatever_is_decided_later(
    name, server, patterns, tiny_encoder, tmp_path, run
):
    server.settle()
    reviewed, target = load_model(tmp_path / "reviewed.handful"), (patterns if "." in name else tmp_path) / name
    run("review", patterns, "--encoder", tiny_encoder, "--export", target)
    server.act("undo")
    server.act("label", "cat/0.png", label="ant")  # which also deletes the stored copy of the added image
    server.act("rate", rate=0.1)
    run("fit", target, "--encoder", tiny_encoder, "--head", "prototype", "-o", tmp_path / "again.handful")
    again, queries = load_model(tmp_path / "again.handful"), [pattern(kind, 80) for kind in range(7)]
    assert (again.threshold, list(again.classify(queries))) == (reviewed.threshold, list(reviewed.classify(queries)))
    readable = reviewed.examples[reviewed.examples.readable]
    for column in ("hashes", "labels", "confirmed", "labelled_by"):
        assert getattr(again.examples, column).tolist() == getattr(readable, column).tolist()


def test_an_export_overwrites_no_input(patterns, tmp_path, run):
    (tmp_path / "table.csv").touch()
    for target in (patterns, patterns / "inside", tmp_path):
        assert "give a new folder" in run("review", patterns, "--export", target, status=1).err
    assert "already used" in run("review", tmp_path / "table.csv", "--export", tmp_path / "table.csv", status=1).err
    assert "already used" in run("review", patterns, "-o", patterns / "handful-decisions.json", status=1).err


OPTIONS = {
    "encoder and head": lambda root: ["--head", "ideal", "--crop", "--speed", "fast", "--groups", "none"],
    "unlabelled": lambda root: [
        "--head",
        "prototype",
        "--unlabelled",
        write_files(root / "u", kinds({0: 9, 1: 9, 5: 9})),
    ],
}


@pytest.mark.parametrize(
    ("name", "options"), [("out/a.csv", "unlabelled"), ("a.zip", "unlabelled"), ("a", "encoder and head")]
)
def test_an_export_brings_its_options_and_the_files_that_they_name(
    name, options, patterns, tiny_encoder, tmp_path, run
):
    encoder = shutil.copy(tiny_encoder, tmp_path)
    flags = ["--encoder", encoder, *OPTIONS[options](tmp_path)]
    run("fit", patterns, *flags, "-o", tmp_path / "reviewed")
    run("review", patterns, *flags, "--export", tmp_path / name)
    if not name.endswith(".csv"):  # which names the files where they are
        Path(encoder).unlink()
        shutil.rmtree(tmp_path / "u", ignore_errors=True)
    assert "Took --encoder, --head" in run("fit", tmp_path / name, "-o", tmp_path / "again").err
    reviewed, again = load_model(tmp_path / "reviewed"), load_model(tmp_path / "again")
    queries = [pattern(kind, 80) for kind in range(7)]
    assert list(again.classify(queries)) == list(reviewed.classify(queries))
    assert (again.pipeline.stored()[0], again.provenance.unlabelled) == (
        reviewed.pipeline.stored()[0],
        reviewed.provenance.unlabelled,
    )
    run("fit", tmp_path / name, "--head", "ideal", "--false-reject-rate", "0.3", "-o", tmp_path / "other")
    other = load_model(tmp_path / "other")
    assert (other.pipeline.head.name, other.false_reject_rate) == ("ideal", 0.3)


def test_an_export_keeps_the_scale_that_an_excluded_image_helped_to_set(review, tiny, tmp_path, run):
    for label, kind in {"ant": 0, "bee": 1}.items():
        (tmp_path / "deep" / label).mkdir(parents=True)
        for variant in range(5):
            levels = np.asarray(pattern(kind, variant).convert("L"), np.uint16) * (40 if variant == 4 else 10)
            Image.fromarray(levels).save(tmp_path / "deep" / label / f"{variant}.png")
    server = review(tmp_path / "deep", output=tmp_path / "reviewed")
    server.act("exclude", "ant/4.png", "bee/4.png")
    server.settle()
    (tmp_path / "a.zip").write_bytes(
        server.client.get(server.client.post("/api/exports/corrected.zip").json()["url"]).content
    )
    run("fit", tmp_path / "a.zip", "-o", tmp_path / "again")
    reviewed, again = load_model(tmp_path / "reviewed"), load_model(tmp_path / "again")
    assert again.featurizer.reading == reviewed.featurizer.reading != {}
    np.testing.assert_array_equal(again.examples.embeddings, reviewed.examples.embeddings)


def test_every_option_is_carried_by_its_declaration_alone(tiny, tmp_path):
    """This holds for options that are added later too."""
    samples = {
        bool: True,
        float: 0.25,
        int: 3,
        str: "none",
        list[str]: ["best"],
        Path: tmp_path,
        list[Path]: [tmp_path],
    }
    for declared in fields(FitOptions):
        value = samples.get(declared.metadata["flag"], "fast")
        options = replace(FitOptions(), **{declared.name: value})
        record = options_record(replace(tiny, options=options), lambda option, path: "here")
        expected = {Path: {"file": "here"}, list[Path]: [{"file": "here"}]}.get(declared.metadata["flag"], value)
        if declared.name == "sites":  # The exported table states each site, whatever rule found it.
            expected = "column:site"
        assert json.loads(json.dumps(record)) == ({} if declared.name in NOT_CARRIED else {declared.name: expected})


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("{", "is damaged"),
        ('{"colour": 1}', "newer Handful"),
        ('{"encoder": "hf:someone/model"}', "give that flag to fetch it"),
        ('{"unlabelled": {"file": "nowhere"}}', "--unlabelled nowhere, which is gone"),
        ('{"escape_rate": 7}', "give a share"),
    ],
)
def test_options_that_cannot_be_taken_are_refused_with_the_cause(cell, cause, patterns, tmp_path, run):
    with (patterns / "a.csv").open("w", newline="") as table:
        csv.writer(table).writerows([["path", "label", "confirmed", "fit_options"], ["ant/0.png", "ant", "true", cell]])
    assert cause in run("fit", patterns / "a.csv", "-o", tmp_path / "m", status=1).err
