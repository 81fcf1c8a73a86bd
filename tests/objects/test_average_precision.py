import numpy as np
import pytest

from handful.boxes import iou
from handful.metrics.average_precision import COCO_OVERLAPS, Comparison, average_precision


def test_iou_on_a_case_worked_by_hand():
    others = np.array([[1.0, 1, 3, 3], [0, 0, 2, 2], [5, 5, 6, 6]])
    np.testing.assert_allclose(iou(np.array([[0.0, 0, 2, 2]]), others), [[1 / 7, 1, 0]])


def test_a_second_box_on_one_object_is_wrong():
    truth = np.array([[0.0, 0, 2, 2], [5, 5, 7, 7]])
    frame = Comparison(truth[[0, 0, 1]], np.array([0.9, 0.8, 0.7]), truth)
    assert average_precision([frame]) == pytest.approx((51 * 1 + 50 * 2 / 3) / 101)


def random_frame(rng):
    def boxes(count, side=30):
        corners = rng.uniform(0, 100, (count, 2))
        return np.hstack([corners, corners + rng.uniform(side / 2, side, (count, 2))])

    truth = boxes(rng.integers(8))
    near = truth[rng.integers(len(truth), size=len(truth))] if len(truth) else truth
    found = rng.permutation(np.vstack([near + rng.uniform(-4, 4, near.shape), boxes(rng.integers(6))]))
    return Comparison(found, np.sort(rng.random(len(found)))[::-1], truth, boxes(rng.integers(2), 70))


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_agrees_with_pycocotools(seed):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    rng = np.random.default_rng(seed)
    frames = [random_frame(rng) for _ in range(20)]
    truth, found = [], []
    for number, frame in enumerate(frames):

        def entry(box, number=number, **fields):
            return {"image_id": number, "category_id": 1, "bbox": [*box[:2], *(box[2:] - box[:2])], "area": 1} | fields

        truth += [entry(box, iscrowd=0) for box in frame.truth] + [entry(box, iscrowd=1) for box in frame.regions]
        found += [entry(box, score=score) for box, score in zip(frame.found, frame.scores, strict=True)]
    reference = coco.COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(frames))],
        "categories": [{"id": 1}],
        "annotations": [box | {"id": number} for number, box in enumerate(truth, 1)],
    }
    reference.createIndex()
    evaluation = cocoeval.COCOeval(reference, reference.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    ours = average_precision(frames, COCO_OVERLAPS), average_precision(frames)
    assert ours == pytest.approx(evaluation.stats[:2]) and 0.05 < ours[0] < ours[1] < 0.9
