import numpy as np
import pytest

from handful.heads import HEADS, Examples, HeldOut
from handful.heads.others import OthersHead
from handful.heads.threshold import threshold_for
from handful.model.scorer import GraphScorer
from tests.making import clusters


def task(seed):
    """Four known classes of six, five others of a fifth class, and sixty queries of each of six classes."""
    vectors, labels = clusters([6] * 4 + [5], noise=1.5, seed=seed)
    queries, kinds = clusters([60] * 6, noise=1.5, seed=seed + 100)
    return Examples.plain(vectors[:24], labels[:24]), vectors[24:], queries, kinds


def rejected(head, examples, queries, kinds):
    """The shares of the known classes, of the others' class and of a further one, where 10% of the first is asked."""
    fit = head.fit(examples)
    unknown = head.score(fit.state, queries)[1] > threshold_for(head.held_out(examples, fit), 0.1, 0).value
    return [unknown[among].mean() for among in (kinds < 4, kinds == 4, kinds == 5)]


@pytest.mark.parametrize("name", ["calibrated", "prototype"])
def test_others_catch_their_own_kind_and_the_rate_holds(name):
    head, plain, taught = HEADS.get(name)((32,)), [], []
    for seed in range(12):
        examples, others, *queries = task(seed)
        plain.append(rejected(head, examples, *queries))
        taught.append(rejected(OthersHead(head, others), examples, *queries))
    (_, before, _), (known, after, _) = np.mean(plain, 0), np.mean(taught, 0)
    assert known == pytest.approx(0.08, abs=0.04)  # The rank of 24 scores gives 2 in 25.
    assert after > before + 0.15


def test_the_audit_and_the_classes_are_the_inner_heads_and_the_graph_agrees():
    (examples, others, queries, _), inner = task(0), HEADS.get("calibrated")((32,))
    head = OthersHead(inner, others)
    fit, plain = head.fit(examples), inner.fit(examples)
    np.testing.assert_array_equal(fit.suspicion, plain.suspicion)
    np.testing.assert_array_equal(head.score(fit.state, queries)[0], inner.score(plain.state, queries)[0])
    np.testing.assert_allclose(
        GraphScorer(head.graph(fit.state))(queries)[1], head.score(fit.state, queries)[1], atol=1e-4
    )
    assert set(head.held_out(examples, fit).rows) <= set(range(len(examples)))


def test_a_head_that_does_not_name_its_held_out_rows_is_fitted_again_for_each_fold():
    class Nameless(HEADS.get("prototype")):
        def held_out(self, examples, fit):
            return HeldOut(np.zeros(1), np.ones(1))

    examples, others, *_ = task(0)
    head = OthersHead(Nameless((32,)), others)
    fit = head.fit(examples)
    assert len(head.held_out(examples, fit).scores) == (fit.believed == examples.labels).sum()
