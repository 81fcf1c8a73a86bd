"""The estimators inside scikit-learn's pipelines and searches."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from handful import EmbeddingClassifier, ImageClassifier, load
from handful.model.decisions import FILE_NAME, Decisions
from tests.making import clusters


@pytest.fixture
def classifier(tiny_encoder):
    return ImageClassifier(encoder=tiny_encoder, head="prototype")


def test_fit_transform_gives_the_examples_embeddings(classifier, patterns):
    of_source = classifier.fit_transform(patterns)
    paths = [patterns / name for name in classifier.audit_.path]
    np.testing.assert_array_equal(of_source, classifier.transform(paths))
    np.testing.assert_array_equal(of_source, classifier.fit_transform(iter(paths), classifier.audit_.label))


def test_a_pipeline_can_ask_for_data_frames(classifier, patterns):
    pandas = pytest.importorskip("pandas")
    paths = sorted(patterns.glob("*/?.png"))
    frame, labels = pandas.DataFrame({"path": paths}, index=range(100, 124)), [path.parent.name for path in paths]
    pipeline = make_pipeline(classifier, KNeighborsClassifier(1)).set_output(transform="pandas").fit(frame, labels)
    embeddings = pipeline[0].transform(frame)
    assert (embeddings.index.tolist(), embeddings.columns[-1]) == (frame.index.tolist(), "embedding47")
    assert pipeline.score(frame, labels) == 1


def test_a_search_with_routing_refits_with_the_groups():
    (vectors, labels), groups = clusters([8, 8]), np.arange(16) // 2
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(EmbeddingClassifier(), {"head": ["prototype"]}, cv=GroupKFold(2))
        assert search.fit(vectors, labels, groups=groups).best_estimator_.audit_.group.tolist() == groups.tolist()


def test_a_loaded_model_refuses_columns_in_another_order(tmp_path):
    pandas = pytest.importorskip("pandas")
    vectors, labels = clusters([6, 6])
    frame = pandas.DataFrame(vectors).add_prefix("column ")
    model = EmbeddingClassifier(head="prototype").fit(frame[1:], labels[1:])
    model.add(frame[:1], labels[:1])
    model.save(tmp_path / "m.handful")
    assert load(tmp_path / "m.handful").score(frame, labels) == 1
    for wrong in (frame[frame.columns[::-1]], frame.add_suffix(" renamed")):
        with pytest.raises(ValueError, match="feature names"):
            load(tmp_path / "m.handful").predict(wrong)


def test_a_reviewed_rate_counts_unless_one_is_given(run, classifier, patterns, tiny_encoder, tmp_path):
    Decisions(false_reject_rate=0.3).write(patterns / FILE_NAME)
    run("fit", patterns, "--encoder", tiny_encoder, "--head", "prototype", "-o", tmp_path / "m.handful")
    of_command = load(tmp_path / "m.handful").threshold_
    assert clone(classifier).fit(patterns).threshold_ == of_command
    assert classifier.set_params(false_reject_rate=0.05).fit(patterns).threshold_ > of_command
