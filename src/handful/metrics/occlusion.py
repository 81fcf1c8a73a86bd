"""Where a classifier looks: parts of the picture are hidden in turn (Zeiler and Fergus 2014), for any encoder."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from PIL import Image, ImageFilter

from handful.graphs.runtime import available_cores
from handful.model.model import Model

CELLS, WINDOW = 5, 2  # A window of 2 × 2 cells slides over 5 × 5, which makes 16 further images to encode.
BLUR = 0.15  # of the side; what is hidden keeps only its rough colour
RIDGE = 4.0  # in cells
LEAST_CHANCE = 1e-9


def occlusion_map(model: Model, picture: Image.Image) -> np.ndarray:
    """(CELLS, CELLS) from 0 to 1, over the square that the encoder sees: how much each cell speaks for the answer.

    That is how far the log odds of the closest class fall while the cell is hidden. For a model of one class, it is how
    far the unknown score rises.
    """
    network = model.featurizer.network
    seen = network.prepare(picture.convert("RGB"))
    blurred = np.asarray(Image.fromarray(seen).filter(ImageFilter.GaussianBlur(BLUR * len(seen))))
    windows = np.zeros(((CELLS - WINDOW + 1) ** 2, CELLS, CELLS), bool)
    for window, (row, column) in zip(windows, product(range(CELLS - WINDOW + 1), repeat=2), strict=True):
        window[row : row + WINDOW, column : column + WINDOW] = True
    cell = np.arange(len(seen)) * CELLS // len(seen)
    images = [seen, *(np.where(window[np.ix_(cell, cell)][..., None], blurred, seen) for window in windows)]
    with ThreadPoolExecutor(available_cores()) as pool:  # They pass the cache by, where they would crowd out images.
        vectors = np.concatenate(list(pool.map(network.embed, np.array(images)[:, None])))
    probabilities, unknown = model.scorer(vectors)
    support = -unknown
    if len(model.classes) > 1:
        closest = probabilities[0].argmax()
        rivals = np.delete(probabilities, closest, axis=1).sum(1)
        support = np.log(probabilities[:, closest] + LEAST_CHANCE) - np.log(rivals + LEAST_CHANCE)
    hidden = windows.reshape(len(windows), -1).astype(float)  # A ridge regression shares each loss among its cells.
    shares = np.linalg.solve(hidden @ hidden.T + RIDGE * np.eye(len(hidden)), support[0] - support[1:])
    losses = (shares @ hidden).reshape(CELLS, CELLS).clip(0)
    return np.asarray(losses / losses.max() if losses.any() else losses)
