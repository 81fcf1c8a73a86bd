"""The estimators as people use them in scripts and notebooks."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate

from handful import EmbeddingClassifier, HandfulError, ImageClassifier, load
from tests.making import clusters, pattern, write_patterns


@pytest.fixture
def classifier(tiny_encoder):
    return ImageClassifier(encoder=tiny_encoder, head="ideal")


def test_a_threshold_set_by_hand_is_kept_everywhere(classifier, patterns, tmp_path):
    image = pattern(0, 70)
    classifier.threshold_ = classifier.fit(patterns).unknown_score([image])[0] / 2
    classifier.save(tmp_path / "m")
    classifier.export(tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["is_unknown"], {"image": np.asarray(image)[None]})
    assert [model.classify([image])[0].status for model in (classifier, load(tmp_path / "m"))] == ["unknown"] * 2
    assert exported[0][0]
    assert classifier.false_reject_rate_ > 0.5
    with pytest.raises(HandfulError, match="give a number"):
        classifier.threshold_ = "high"


def test_the_export_takes_a_batch(classifier, patterns, tmp_path):
    classifier.fit(patterns).export(tmp_path / "m.onnx")
    session, images = onnxruntime.InferenceSession(tmp_path / "m.onnx"), np.array([pattern(k, 70) for k in range(4)])
    together = session.run(None, {"image": images})
    alone = [session.run(None, {"image": image[None]}) for image in images]
    for output, parts in zip(together, zip(*alone, strict=True), strict=True):
        np.testing.assert_array_equal(output, np.concatenate(parts))


def test_a_data_frame_is_a_table(classifier, patterns):
    pandas = pytest.importorskip("pandas")
    paths, expected = sorted(patterns.glob("*/*")), clone(classifier).fit(patterns).threshold_
    frame = pandas.DataFrame({"File name": map(str, paths), "Class": [path.parent.name for path in paths], "note": 1})
    assert classifier.fit(frame).threshold_ == expected
    assert classifier.fit(frame[["File name"]], frame["Class"]).threshold_ == expected
    assert classifier.predict(frame[:2]).tolist() == ["ant", "ant"]
    assert classifier.fit(frame.assign(group=np.arange(25) // 2)).audit_.to_frame()["group"].nunique() == 13
    with pytest.raises(HandfulError, match="Image 3 has no label"):
        classifier.fit(frame.assign(Class=frame["Class"].where(frame.index != 3)))
    with pytest.raises(HandfulError, match="named 'label'"):
        classifier.fit(frame[["File name"]])


def test_vectors_are_sent_to_the_other_estimator(classifier, patterns):
    vectors, labels = clusters([3, 3])
    for call in (lambda: classifier.fit(np.abs(vectors), labels), lambda: classifier.fit(patterns).predict(vectors)):
        with pytest.raises(HandfulError, match="EmbeddingClassifier"):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": len}, "no name or path"),
        ({"groups": "bursts"}, "no rule"),
        ({"groups": "name:("}, "no regular expression"),
        ({"names": ["a"]}, "mapping from label"),
        ({"names": True}, "--encoder best"),
        ({"unlabelled": "absent"}, "no folder of unlabelled"),
    ],
)
def test_bad_options_get_the_products_own_error(classifier, patterns, options, message):
    with pytest.raises(HandfulError, match=message):
        classifier.set_params(**options).fit(patterns)


def test_a_missing_label_among_vectors_names_its_row():
    with pytest.raises(HandfulError, match="Row 1 has no label"):
        EmbeddingClassifier().fit(np.eye(3), ["a", None, "b"])


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_loaded_model_can_be_cloned_and_fitted(classifier, patterns, tmp_path, checkpoint):
    if checkpoint:
        classifier = ImageClassifier(checkpoint=Path(__file__).parents[2] / "checkpoints" / "ideal-b")
    classifier.fit(patterns).save(tmp_path / "m")
    assert clone(load(tmp_path / "m")).fit(patterns).threshold_ == pytest.approx(classifier.threshold_)


def test_a_notebook_shows_thumbnails_and_keeps_names_as_text(classifier, patterns):
    (patterns / "bee").rename(patterns / "a&b")
    shown = classifier.fit(patterns)._repr_mimebundle_()["text/html"]
    assert classifier.audit_._repr_html_() in shown
    assert shown.count("data:image/jpeg") == 25
    assert "<td>a&amp;b</td>" in shown


def test_groups_are_routed_as_in_scikit_learn():
    vectors, labels = clusters([12, 12])
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = EmbeddingClassifier().set_fit_request(groups=True)
        settings = {"cv": GroupKFold(3), "params": {"groups": np.arange(24) // 2}, "return_estimator": True}
        fitted = cross_validate(estimator, vectors, labels, **settings)["estimator"]
    assert [model.estimate().groups for model in fitted] == [8] * 3


def test_evaluate_takes_a_source_or_a_list(classifier, patterns, tmp_path):
    test = write_patterns(tmp_path / "test", {"ant": 0, "dog": 9}, range(20, 24))
    paths = sorted(test.glob("*/*"))
    result = classifier.fit(patterns).evaluate(test)
    assert (result.accuracy.value, result.unknown_rejected.count) == (1, 4)
    assert classifier.evaluate(paths, [path.parent.name for path in paths]).rows() == result.rows()
    with pytest.warns(UserWarning, match="25 of these images are the model's own"):
        classifier.evaluate(patterns)


@pytest.mark.parametrize(("header", "cells"), [("split", ["train", "Test"]), ("is_valid", [False, True])])
def test_a_frames_column_of_splits_keeps_the_test_rows_out_of_the_fit(patterns, tiny_encoder, header, cells):
    pandas, paths = pytest.importorskip("pandas"), sorted(patterns.glob("*/?.png"))
    frame = pandas.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    frame[header] = [cells[path.stem in "67"] for path in paths]
    with pytest.warns(UserWarning, match="Left out 6 rows of other splits"):
        model = ImageClassifier(encoder=tiny_encoder).fit(frame)
    with pytest.warns(UserWarning, match="Left out 18 rows of other splits"):
        assert (len(model.audit_), model.evaluate(frame).accuracy.total) == (18, 6)
    assert len(ImageClassifier(encoder=tiny_encoder).fit(frame, reading={"split": "all"}).audit_) == 24
