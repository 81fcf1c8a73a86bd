"""The whole job on real photos: 8 known classes of 10 examples, 2 of each 10 bad, and 2 unknown classes.

    python -m benchmarks.classify.messy_folder PHOTOS JUNK [--head NAME]

PHOTOS holds at least 10 class folders, and JUNK any unrelated images. A bad example is, with equal chance, a photo of
another known class or a junk image. Every photo that is not an example is a query.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from handful import ImageClassifier
from handful.heads import DEFAULT_HEAD
from handful.sources import find_images

KNOWN, UNKNOWN, EXAMPLES, BAD = 8, 2, 10, 2


def one_draw(photos: Path, junk: list[Path], head: str, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    folders = random.permutation(sorted(path for path in photos.iterdir() if path.is_dir()))[: KNOWN + UNKNOWN]
    pools = [list(random.permutation(list(find_images([folder])))) for folder in folders]
    examples, labels, bad = [], [], []
    for label in range(KNOWN):
        for slot in range(EXAMPLES):
            donor = (label + random.integers(1, KNOWN)) % KNOWN if slot < BAD else label
            is_junk = slot < BAD and random.random() < 0.5
            examples.append(junk[random.integers(len(junk))] if is_junk else pools[donor].pop())
            labels.append(label)
            bad.append(slot < BAD)
    model = ImageClassifier(head=head).fit(examples, labels)
    truth = np.repeat(np.arange(len(pools)), [len(pool) for pool in pools])
    answers, known = model.classify([path for pool in pools for path in pool]), truth < KNOWN
    rejected = np.array([answer.status == "unknown" for answer in answers])
    return {
        "accuracy": np.mean(([answer.closest for answer in answers] == truth)[known]),
        "audit AUROC": roc_auc_score(bad, model.audit_.suspicion),
        "bad examples flagged": model.audit_.suspect[bad].mean(),
        "good examples flagged": model.audit_.suspect[~np.array(bad)].mean(),
        "known rejected": rejected[known].mean(),
        "unknown rejected": rejected[~known].mean(),
        "unknown AUROC": roc_auc_score(~known, [answer.unknown_score for answer in answers]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("junk", type=Path)
    parser.add_argument("--head", default=DEFAULT_HEAD)
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    strangers = list(find_images([arguments.junk]))
    draws = [one_draw(arguments.photos, strangers, arguments.head, seed) for seed in range(arguments.draws)]
    for name in draws[0]:
        values = [100 * draw[name] for draw in draws]
        print(f"{name:22} {np.mean(values):5.1f}   ({min(values):.1f} to {max(values):.1f})")
