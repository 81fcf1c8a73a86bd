"""Pastes scenes with exact counts: photos of three classes of a set, scattered over textures.

    python -m benchmarks.objects.scenes IMAGES/cub20 IMAGES/neu_steel SCENES

It writes 60 scenes of 640 × 480 pixels, each with up to 12 objects of 60 to 140 pixels, and `boxes.csv`. The even
scenes and the odd ones have no photo in common.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from handful.boxes import iou
from handful.demo.counting import Part, write_boxes

SCENE, SCENES, MOST_OBJECTS, SIDES = (640, 480), 60, 12, (60, 140)


def paste_scene(ground: Path, photos: list[Path], rng: np.random.Generator) -> tuple[Image.Image, list[Part]]:
    scene, parts = Image.open(ground).convert("RGB").resize(SCENE), []
    for number in rng.integers(len(photos), size=rng.integers(1, MOST_OBJECTS + 1)):
        photo = Image.open(photos[number]).convert("RGB")
        photo.thumbnail((rng.uniform(*SIDES),) * 2)
        corners = rng.integers(0, np.subtract(SCENE, photo.size), (50, 2))
        places = np.hstack([corners, corners + photo.size])
        free = iou(places, np.array([part.box for part in parts]).reshape(-1, 4)).max(1, initial=0) < 0.05
        if free.any():
            scene.paste(photo, tuple(corners[free.argmax()]))
            parts.append(Part(photos[number].parent.name, tuple(places[free.argmax()].tolist())))
    return scene, parts


def main(objects: str, grounds: str, target: str) -> None:
    rng, scenes = np.random.default_rng(0), {}
    classes = [sorted(folder.iterdir()) for folder in rng.choice(sorted(Path(objects).iterdir()), 3, replace=False)]
    textures = sorted(Path(grounds).glob("*/*"))
    Path(target).mkdir(parents=True)
    for number in range(SCENES):
        photos = [photo for files in classes for photo in files[number % 2 :: 2]]
        scene, scenes[f"{number:02}.jpg"] = paste_scene(textures[rng.integers(len(textures))], photos, rng)
        scene.save(Path(target, f"{number:02}.jpg"), quality=92)
    write_boxes(Path(target), scenes)


if __name__ == "__main__":
    main(*sys.argv[1:])
