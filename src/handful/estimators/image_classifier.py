"""The estimator on images."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import chain
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, TransformerTags

from handful.errors import InputError, UnreadableImageError
from handful.estimators.base import Classifier
from handful.estimators.inputs import examples_of, images_of, in_split, warn, with_sites
from handful.estimators.per import predictions_per
from handful.features.featurizer import Featurizer
from handful.features.samples import Features
from handful.images import ImageInput
from handful.metrics.counts import count_rows
from handful.metrics.evaluation import Evaluation
from handful.metrics.testing import TestRun, run_test
from handful.model.clips import answer_files
from handful.model.editing import Changes, add_source
from handful.model.events import DEFAULT_GAP
from handful.model.fitting import fit
from handful.model.options import AUTO_GROUPS, DefaultRate, FitOptions, Location
from handful.model.pipeline import Pipeline
from handful.model.rule import Prediction, Status
from handful.model.scorer import Scores

NO_IMAGES = "There are no images: give at least one."


class ImageClassifier(FitOptions, TransformerMixin, Classifier):
    """Classifies images: paths, a file's bytes, PIL images or arrays.

    Its arguments are the fields of `FitOptions`, which are also the options of `handful fit`.
    """

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        decisions: Location | None = None,
        groups: Any = None,
        sites: Any = None,
        unlabelled: Any = None,
        others: Any = None,
        reading: Mapping[str, str] | None = None,
    ) -> Self:
        """Fit on a folder, a table, an archive or a DataFrame of examples, or on images `X` with labels `y`.

        Args:
            decisions: A source's review decisions, if they are not beside it.
            groups: One group for each example, as in scikit-learn, or a rule in place of the constructor's.
            sites: Likewise, where each example was taken.
            unlabelled: A folder or a list of images, in place of the constructor's.
            others: Likewise, images that are of none of the classes.
            reading: What settles a doubt about a source, such as `{"label_column": "species"}`.
        """
        options = self._options()
        if isinstance(options.false_reject_rate, DefaultRate):
            options.false_reject_rate = None
        if isinstance(groups, str):
            options.groups, groups = groups, None
        if isinstance(sites, str):
            options.sites, sites = sites, None
        if unlabelled is not None:
            options.unlabelled = unlabelled
        if others is not None:
            options.others = others
        X = in_split(X, "train", reading, y, groups, sites)
        source = examples_of(X, y, groups, options.groups, decisions, reading)
        model, notes = fit(with_sites(source, X, sites, options.sites), options)
        if model.provenance.group_doubt:
            doubt = model.provenance.group_doubt.capitalize()
            notes.append(f"{doubt}. If you know which photos show one object, give groups=.")
        warn(notes)
        self._adopt(model)
        self._loaded = None
        return self

    def add(
        self, X: Any, y: Any = None, *, groups: Any = None, sites: Any = None, reading: Mapping[str, str] | None = None
    ) -> Changes:
        """Take in more examples, given as to `fit`, of known or new classes; then fit again, in place."""
        X = in_split(X, "train", reading, y, groups, sites)
        source = examples_of(X, y, groups, self._fitted.options.groups, None, reading)
        model, changes, notes = add_source(self._fitted, with_sites(source, X, sites, self._fitted.options.sites))
        warn(notes)
        self._adopt(model)
        return changes

    def evaluate(
        self, X: Any, y: Any = None, *, groups: Any = None, reading: Mapping[str, str] | None = None
    ) -> Evaluation:
        """Measure the model on labelled images, given as to `fit`. A class that it lacks counts as unknown."""
        rule, groups = (groups, None) if isinstance(groups, str) else (None, groups)
        X = in_split(X, "test", reading, y, groups)
        run = run_test(self._fitted, examples_of(X, y, groups, rule or AUTO_GROUPS, reading=reading), rule=rule)
        warn(run.notes + run.leakage_warnings())
        return run.model.task.evaluate(run)

    def count(self, X: Any) -> list[dict[str, Any]]:
        """How many of the images are of each class, corrected for the model's errors. Unreadable ones are left out."""
        model = self._fitted
        rows = [one.row for one in answer_files(model, images_of(X, model.task, with_clips=True), detailed=True)]
        if unreadable := sum(row["status"] == Status.ERROR for row in rows):
            warn([f"{unreadable:,} of the images cannot be read, and are not counted."])
        return count_rows(model, rows)

    def classify(self, X: Iterable[ImageInput], per: str = "file", event_gap: float = DEFAULT_GAP) -> list[Prediction]:
        """One record an image or clip, whose `label` is None if it is unknown. An unreadable file is a record too.

        Args:
            per: "frame" gives a record for each sampled frame of a clip, and "event" one for each event of a camera.
            event_gap: A pause of more seconds starts a new event.
        """
        return list(predictions_per(self._fitted, images_of(X, self._fitted.task, with_clips=True), per, event_gap))

    def unknown_score(self, X: Any) -> np.ndarray:
        """(images,) scores that grow with doubt. An instrument's image far outside the model's scale gets infinity."""
        model, in_scale = self._fitted, []

        def scorable() -> Iterator[Features]:
            for features in _readable(model.query_featurizer, images_of(X, model.task), or_out_of_scale=True):
                in_scale.append(not features.out_of_scale)
                if in_scale[-1]:
                    yield features

        images = scorable()
        first = next(images, None)
        if not in_scale:
            raise InputError(NO_IMAGES)
        found = model.scores(chain([first], images))[1] if first else np.empty(0)
        scores = np.full(len(in_scale), np.inf)
        scores[in_scale] = found
        return scores

    def transform(self, X: Iterable[ImageInput]) -> np.ndarray:
        """(images, dimensions) float32 embeddings. This needs no `fit`."""
        featurizer = self._embedding_pipeline().featurizer
        vectors = [features.vector for features in _readable(featurizer, X)]
        return np.array(vectors, np.float32).reshape(len(vectors), sum(featurizer.spaces))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, and return the embeddings: of the images, or for a source, of its examples in the order of `audit_`."""
        if isinstance(X, str | os.PathLike) and y is None:
            return self.fit(X, **fit_params)._fitted.examples.embeddings.copy()
        X = list(X) if isinstance(X, Iterator) else X
        return self.fit(X, y, **fit_params).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`, which `set_output` gives to a DataFrame."""
        width = sum(self._embedding_pipeline().featurizer.spaces)
        return np.array([f"embedding{column}" for column in range(width)], object)

    def _embedding_pipeline(self) -> Pipeline:
        return self._model.pipeline if self.__sklearn_is_fitted__() else Pipeline.of(self._options())

    def heatmap(self, image: ImageInput) -> Image.Image:
        """The upright picture, bright where a classifier looked, or coloured where a part looks wrong."""
        model = self._fitted
        model.task.check_draws()
        (features,) = _readable(model.query_featurizer, [image])
        return model.task.draw(
            model, model.predict(features).outputs, features.sample.picture(None, model.featurizer.reading)
        )

    def export(self, path: Location, *, portable: bool = False, size: tuple[int, int] | None = None) -> None:
        """Write one ONNX file with the encoder, the head and the rejection rule, after checking it.

        Args:
            portable: For OpenCV, OpenVINO and browsers: float32, one size of image, and no control flow.
            size: That width and height. By default it is the encoder's square, or the frame of an inspector's examples.
        """
        from handful.model.export import export_model

        export_model(self._fitted, path, portable, size)

    def _options(self) -> FitOptions:
        return FitOptions(**{declared.name: getattr(self, declared.name) for declared in fields(FitOptions)})

    def _test(self, source: Any) -> TestRun:
        return run_test(
            self._fitted,
            examples_of(*source) if isinstance(source, tuple) else examples_of(in_split(source, "test", None)),
        )

    def _predictions(self, X: Any) -> Iterable[Prediction]:
        files = images_of(X, self._fitted.task, with_clips=True)
        return (answer.prediction for answer in answer_files(self._fitted, files))

    def _scores(self, X: Any) -> Scores:
        model, images = self._fitted, _readable(self._fitted.query_featurizer, images_of(X, self._fitted.task))
        if (first := next(images, None)) is None:
            raise InputError(NO_IMAGES)
        return model.scores(chain([first], images))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def _readable(featurizer: Featurizer, X: Any, or_out_of_scale: bool = False) -> Iterator[Features]:
    for index, features in enumerate(featurizer.features_of_all(images_of(X))):
        if features.vector is None and not (or_out_of_scale and features.out_of_scale):
            name = features.sample.path or f"Image {index}"
            raise UnreadableImageError(f"{name} cannot be read: {features.error}")
        yield features
