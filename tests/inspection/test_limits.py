"""The limits, on cases that are worked out here, and the rates that they promise, by simulation."""

import numpy as np
import pytest

from handful.heads import HeldOut
from handful.model.options import FitOptions
from handful.tasks.inspection.rule import InspectionRule

GOOD = np.arange(1, 20) / 20 + 0.5  # 19 parts, from 0.55 to 1.45


def rule_for(good, bad=(), groups=None, **rates):
    scores = np.concatenate([good, bad])
    details = {
        "defective": np.arange(len(scores)) >= len(good),
        "group": np.arange(len(scores)) if groups is None else np.array(groups),
        "kind_distance": np.full(len(scores), np.nan),
    }
    return InspectionRule.calibrate(HeldOut(scores, np.ones(len(scores)), details), FitOptions(**rates), 1.0)


@pytest.mark.parametrize(
    ("bad", "rates", "limits"),
    [
        ([], {}, (1.3, 1.45)),  # the 16th and the 19th of 19
        ([], {"review_rate": 0.5, "false_reject_rate": 0.1}, (1.0, 1.4)),
        ([], {"review_rate": 0}, (1.45, 1.45)),
        ([1.5], {}, (1.3, 1.45)),  # One defect does not close the review band.
        ([1.5] * 9, {}, (1.45, 1.45)),
        ([0.9] + [1.5] * 8, {}, (0.9, 1.45)),
        ([0.8, 0.9] + [1.5] * 17, {}, (0.9, 1.45)),  # One defect in 19 may pass.
        ([1.45 * 1.44] * 3, {}, (1.45 * 1.05, 1.45 * 1.2)),
        ([30.0] * 9, {}, (1.45 * 1.05, 1.45 * 1.5)),  # Far defects do not draw the limits after them.
    ],
)
def test_the_limits_are_those_worked_out_by_rank(bad, rates, limits):
    rule = rule_for(GOOD, bad, **rates)
    assert (rule.pass_up_to, rule.fail_above) == pytest.approx(limits, rel=1e-5)
    assert np.mean(rule.passes(np.array([*bad, np.inf], np.float32))) <= 0.1


@pytest.mark.parametrize(("deviation", "counted"), [(0.2, 0.2), (0.1, 0.15)])
def test_too_few_parts_fail_beyond_students_prediction_bound(deviation, counted):
    # The logs have mean 0. Student's t with 4 degrees of freedom exceeds 2.132 one time in 20.
    rule = rule_for(np.exp([-deviation, -deviation, 0, deviation, deviation]))
    assert rule.fail_above == pytest.approx(np.exp(2.132 * counted * np.sqrt(1 + 1 / 5)), rel=1e-4)
    assert rule.false_reject_rate == 1 / 6


def test_shots_of_one_part_count_once():
    rule = rule_for(np.r_[GOOD, [0.55] * 30], groups=[*range(19), *[0] * 30])
    assert (rule.pass_up_to, rule.fail_above) == pytest.approx((1.3, 1.45))


@pytest.mark.parametrize(("good_parts", "bad_parts"), [(8, 0), (16, 0), (40, 0), (16, 3), (20, 9), (40, 25)])
def test_each_promised_rate_holds_on_average(good_parts, bad_parts):
    random, found, promised = np.random.default_rng(0), [], []

    def draw(count, shift):
        return np.exp(shift + 0.1 * random.gumbel(size=count))  # skewed, as the worst of many patches is

    for _ in range(500):
        rule, good, bad = rule_for(draw(good_parts, 0), draw(bad_parts, 0.3)), draw(200, 0), draw(200, 0.3)
        found.append([rule.fails(good).mean(), rule.passes(bad).mean(), 1 - rule.passes(good).mean()])
        promised.append([rule.false_reject_rate, rule.escape_rate or 1, rule.stop_rate or 1])
    assert (np.mean(found, 0) <= np.mean(promised, 0) + 0.01).all()
    if not bad_parts:
        assert 0.1 < np.mean(found, 0)[2] <= 0.21
