"""`evaluate` on a test set whose every answer is known beforehand."""

import json
import re
from itertools import count

import pytest

from handful import ImageClassifier
from handful.errors import InputError
from handful.model.model import Model
from tests.images.test_instruments import tiff
from tests.images.test_like_the_examples import thermal
from tests.making import pattern, write_patterns

# The label, the kind of pattern that the image really shows, and the camera. Kind 9 is like no class.
IMAGES = [
    *[("ant", 0, "north")] * 3,
    *[("bee", 1, "north")] * 2,
    ("bee", 0, "south"),  # taken for an ant
    ("bee", 9, "south"),  # wrongly rejected
    *[("dog", 9, "south")] * 3,
    *[("dog", 0, "<south>")] * 2,  # of another class, but accepted as ants
]


@pytest.fixture(scope="module")
def tested(tmp_path_factory, tiny_encoder):
    root = tmp_path_factory.mktemp("evaluate")
    examples = write_patterns(root / "examples", {"ant": 0, "bee": 1, "cat": 2}, range(40))
    model = ImageClassifier(encoder=tiny_encoder, false_reject_rate=0.01, groups="none").fit(examples)
    model.save(root / "m.handful")
    for number, (_, kind, _) in enumerate(IMAGES):
        pattern(kind, 100 + number).save(root / f"{number}.png")
    lines = [f"{number}.png,{label},{camera}" for number, (label, _, camera) in enumerate(IMAGES)]
    (root / "test.csv").write_text("\n".join(["path,label,Camera", *lines]))
    return root / "m.handful", root / "test.csv", model


def counts_in(printed, *keys):
    return {tuple(row[key] for key in keys): (row["count"], row["total"]) for row in json.loads(printed.out)}


def test_accepted_images_of_other_classes_count_as_wrong(run, tested):
    printed = run("evaluate", *tested[:2], "--format", "json")
    counts = counts_in(printed, "measure", "label")
    assert counts["accepted_accuracy", None] == (5, 6)
    assert list(counts.items())[-5:] == [
        (("right_answers", None), (8, 12)),
        (("precision", None), (5, 8)),
        (("class_precision", "ant"), (3, 6)),
        (("class_precision", "bee"), (2, 2)),
        (("class_precision", "cat"), (0, 0)),
    ]
    assert re.search(r"Of the 8 accepted images, 62% .* 2 are of other classes and 1 is given the wrong", printed.err)
    assert "by" not in json.loads(printed.out)[0]


def test_by_gives_the_figures_for_each_value_of_a_column(run, tested):
    counts = counts_in(run("evaluate", *tested[:2], "--by", "camera", "--format", "json"), "measure", "by")
    right = {by: found for (measure, by), found in counts.items() if measure == "right_answers"}
    assert right == {None: (8, 12), "<south>": (0, 2), "north": (5, 5), "south": (3, 5)}
    assert "Camera" in run("evaluate", *tested[:2], "--by", "lens", status=1).err


def test_an_evaluation_is_split_in_python_too(tested):
    evaluation = tested[2].evaluate(tested[1])
    assert evaluation.by(camera for *_, camera in IMAGES)["south"].unknown_rejected.count == 3
    with pytest.raises(InputError, match="12 images but 2 values"):
        evaluation.by(["north", "south"])


def test_the_report_has_a_confusion_matrix_and_a_curve(run, tested, tmp_path):
    run("evaluate", *tested[:2], "--by", "camera", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    matrix = page.split("<h2>Confusion matrix</h2>")[1].split("</table>")[0]
    assert [re.findall(r"<t[dh][^>]*>(.*?)</t", row) for row in matrix.split("<tr>")[1:]] == [
        ["", "ant", "bee", "(unknown)"],
        ["ant", "3", "", ""],
        ["bee", "1", "2", "1"],
        ["dog", "2", "", "3"],
    ]
    assert "<polyline" in page
    assert "&lt;south&gt;" in page


def test_each_rate_of_the_report_is_what_a_model_with_that_rate_gets(tested):
    _, table, model = tested
    listed = {found.rate: found for found in model.evaluate(table).at_rates()}
    assert listed[0.01].right_answers == model.evaluate(table).right_answers
    stricter = ImageClassifier(**model.get_params() | {"false_reject_rate": 0.5}).fit(table.parent / "examples")
    measured = stricter.evaluate(table)
    assert listed[0.5].known_rejected == measured.known_rejected != listed[0.01].known_rejected
    assert listed[0.5].precision == measured.precision


def test_an_image_far_outside_the_scale_is_rejected_and_not_unreadable(run, tiny_encoder, tmp_path):
    rises = {f"fit/{name}/{n}": (rise, n) for name, rise in (("idle", 700), ("on", 1500)) for n in range(6)}
    rises |= {"test/on/0": (7500, 0), "test/fire/0": (7500, 1), "test/fire/1": (9000, 2)}
    for name, (rise, seed) in rises.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.tif").write_bytes(tiff(thermal(rise, seed=seed)))
    (tmp_path / "test/on/broken.tif").write_bytes(b"no image")
    run("fit", tmp_path / "fit", "-o", tmp_path / "m", "--encoder", tiny_encoder, "--head", "ideal")
    printed = run("evaluate", tmp_path / "m", tmp_path / "test", "--format", "json", "--report", tmp_path / "r.html")
    counts = counts_in(printed, "measure")
    assert [counts[name,] for name in ("known_rejected", "unknown_rejected", "accuracy")] == [(1, 1), (2, 2), (0, 0)]
    assert "1 unreadable file left out" in printed.err
    assert "different object" not in printed.err


def statuses(printed):
    return [row["status"] for row in json.loads(printed.out)]


def test_predict_takes_another_rate_without_a_fit(run, tested, tmp_path):
    model, table, _ = tested
    before, rate = model.read_bytes(), ("--false-reject-rate", "0.5")
    run("fit", table.parent / "examples", "-o", tmp_path / "m", "--encoder", tested[2].encoder, "--groups=none", *rate)
    asked = statuses(run("predict", model, table, "--format=json", *rate))
    assert asked == statuses(run("predict", tmp_path / "m", table, "--format=json"))
    assert asked != statuses(run("predict", model, table, "--format=json"))
    assert model.read_bytes() == before
    assert "too few examples for a rate of 0.001" in run("predict", model, table, rate[0], "0.001").err
    assert "give a share" in run("predict", model, table, rate[0], "5", status=1).err


def test_a_job_is_resumed_only_under_its_own_rate(run, tested, tmp_path, monkeypatch):
    command, rate = ("predict", *tested[:2], "-o", tmp_path / "rows.csv"), ("--false-reject-rate", "0.5")
    answer, calls = Model.predict, count()

    def failing_at_the_fifth(*given):
        if next(calls) == 4:
            raise InputError("stopped")
        return answer(*given)

    monkeypatch.setattr(Model, "predict", failing_at_the_fifth)
    run(*command, *rate, status=1)
    assert "used --false-reject-rate 0.5" in run(*command, "--resume", status=1).err
    assert "Resuming" in run(*command, "--resume", *rate).err
