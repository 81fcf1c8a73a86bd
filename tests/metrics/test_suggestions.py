from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import EmbeddingClassifier
from handful.metrics import suggestions
from handful.metrics.likeness import look_alikes
from handful.metrics.suggestions import Reason, suggest
from handful.model.rule import Rule
from tests.making import clusters

SPACES = (32,)


def indices(*arguments, **options):
    return [suggestion.index for suggestion in suggest(*arguments, **options)]


def model_of(vectors, labels):
    return EmbeddingClassifier().fit(vectors, labels)._model


def test_the_first_suggestions_cover_every_kind_and_name_the_rare_one():
    vectors, kinds = clusters([150, 60, 60, 25, 3])
    found = suggest(vectors, 12, SPACES)
    reasons = {kinds[one.index]: one.reason for one in reversed(found)}
    assert set(reasons) == set(range(5))
    assert (reasons[0], reasons[4]) == (Reason.TYPICAL, Reason.RARE)
    assert {one.closest for one in found} == {None}


def test_a_kind_that_the_sample_missed_is_found_and_a_long_list_draws_on_the_whole_pile(monkeypatch):
    monkeypatch.setattr(suggestions, "POOL", 150)
    vectors, kinds = clusters([2000, 2000, 4])
    found = indices(vectors, 200, SPACES)
    assert 2 in kinds[found[:15]]
    assert len(set(found)) == 200


def test_neither_the_order_of_the_pile_nor_the_count_changes_the_choice():
    vectors = clusters([20] * 4)[0]
    order = np.random.default_rng(0).permutation(80)
    assert order[indices(vectors[order], 10, SPACES)].tolist() == indices(vectors, 15, SPACES)[:10]


def test_one_of_each_burst_and_none_that_is_an_example():
    things, kinds = clusters([6, 6], noise=0.8)
    shots = np.repeat(things, 5, axis=0) + np.random.default_rng(1).normal(0, 0.05, (60, 32)).astype(np.float32)
    assert sorted(index // 5 for index in indices(shots, 60, SPACES)) == list(range(12))
    model = model_of(things[::2], kinds[::2])
    assert sorted(index // 5 for index in indices(shots, 60, SPACES, model, seen=[5])) == [3, 5, 7, 9, 11]


def test_mates_that_do_not_look_alike_are_kept_apart_too():
    found = indices(
        clusters([12, 12])[0], 24, SPACES, seen=[0], show_one_object=lambda one, other: one % 6 == other % 6
    )
    assert sorted(index % 6 for index in found) == [1, 2, 3, 4, 5]


def test_a_kind_that_was_seen_is_not_the_next():
    vectors, kinds = clusters([15, 15], noise=0.3)
    first = indices(vectors, 1, SPACES)
    assert kinds[indices(vectors, 1, SPACES, seen=first)] != kinds[first]


def test_a_model_asks_first_about_an_unknown_kind_and_then_about_its_thin_class():
    model = model_of(*clusters([12, 12, 2, 0]))
    model = replace(model, rule=Rule(0.5, None))
    vectors, kinds = clusters([20] * 4, seed=1)
    found = suggest(vectors, 3, SPACES, model)
    assert (kinds[found[0].index], found[0].reason) == (3, Reason.UNKNOWN)
    assert (2, Reason.THIN, 2) in [(kinds[one.index], one.reason, one.closest) for one in found]
    assert set(kinds[[one.index for one in found]]) == {2, 3}


def test_an_image_between_two_classes_comes_early():
    examples, labels = clusters([20, 20], noise=1.2)
    between = clusters([1, 1], noise=0)[0].mean(0) + np.random.default_rng(0).normal(0, 0.3, (8, 32))
    vectors = np.r_[between, clusters([20, 20], noise=1.2, seed=1)[0]].astype(np.float32)
    found = suggest(vectors, 2, SPACES, model_of(examples, labels).with_rate(0))
    assert any(one.index < 8 and one.reason is Reason.BOUNDARY for one in found)


@given(
    sizes=st.lists(st.integers(0, 8), min_size=1, max_size=3),
    noise=st.sampled_from([0, 0.5]),
    count=st.integers(0, 30),
    unreadable=st.integers(0, 3),
)
def test_any_pile_gives_different_readable_images(sizes, noise, count, unreadable):
    vectors = np.r_[np.zeros((unreadable, 32), np.float32), clusters(sizes, noise=noise)[0]]
    found = indices(vectors, count, SPACES)
    assert len(found) == len(set(found)) == min(count, sum(sizes) if noise else np.count_nonzero(sizes))
    assert all(index >= unreadable for index in found)
    for index in range(len(vectors))[::4]:
        offered = look_alikes(vectors, SPACES, index, np.ones(len(vectors), bool))
        assert index not in offered
        assert (offered >= unreadable).all()


def test_the_greedy_order_is_that_of_working_out_every_gain_afresh():
    random = np.random.default_rng(0)
    cover, need, chosen = random.random((30, 30)) + np.eye(30), random.random(30), []
    for _ in range(30):
        chosen.append(max(set(range(30)) - set(chosen), key=lambda row: cover[[*chosen, row]].max(0) @ need))
    assert list(suggestions._most_cover_first(cover, np.zeros(30), need)) == chosen


@pytest.mark.parametrize("others", [40, 1000])
def test_look_alikes_stop_where_the_kind_ends(others):
    vectors, kinds = clusters([7, others, others])
    among = np.arange(len(kinds)) != 1
    assert sorted(look_alikes(vectors, SPACES, 0, among)) == [2, 3, 4, 5, 6]
    assert len(look_alikes(vectors, SPACES, 0, among, count=3)) == 3


def test_an_image_that_is_nearer_to_a_rival_is_not_offered():
    vectors = clusters([8, 30, 30])[0]
    vectors[2] = vectors[1] * 1.01
    everything = np.ones(len(vectors), bool)
    assert {1, 2} <= set(look_alikes(vectors, SPACES, 0, everything))
    assert not {1, 2} & set(look_alikes(vectors, SPACES, 0, everything, rivals=[1]))
