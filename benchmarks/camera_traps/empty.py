"""What `--empty` loses and saves, on the two cameras of `camera_trap`.

    python -m benchmarks.camera_traps.empty IMAGES

A model is fitted on one camera and run by event on the other. Then animals of 1% to 3% of the frame are pasted, as
soft ellipses, into single empty frames of both cameras. Each is cut from the camera that the model has not seen, and
suits the frame's day or night. The fitted camera's frames are examples, so no novelty comes from their background.
Last comes the hardest case: such an animal that does not move at all through a burst of the other camera.

The labels are model-labelled, a trigger of three photos at a time. `SOMETHING` includes animals of which only an eye
or a rump shows, and the people who set the cameras up.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.output import print_rows
from handful import ImageClassifier

SOMETHING = {"SDZG_1": {0, 1, 4, 5, 12, 15, 16, 17, 18, 19}, "SDZG_2": {0, 1, 5, 6, 14, 15, 16}}
# By camera and by whether it is night: the number of a photo, and the box of its animal.
ANIMALS = {
    ("SDZG_1", False): [(55, (240, 290, 400, 420))],
    ("SDZG_1", True): [(59, (180, 140, 360, 235)), (46, (100, 60, 560, 300)), (14, (250, 220, 640, 370))],
    ("SDZG_2", False): [(45, (130, 390, 245, 452))],
    ("SDZG_2", True): [(49, (235, 125, 400, 235)), (4, (100, 60, 500, 330)), (15, (0, 190, 135, 265))],
}
PASTED = 30  # into the frames of each camera


def with_animal(frames: list[Path], camera: str, photos: list[Path], random: np.random.Generator) -> list[Image.Image]:
    """The frames, with their times, and with one animal at the same place in each."""
    scenes = [Image.open(frame) for frame in frames]
    scene = scenes[0]
    is_night = bool(np.ptp(np.asarray(scene.crop((0, 0, 640, 440))), axis=-1).mean() < 2)
    number, box = ANIMALS[camera, is_night][random.integers(len(ANIMALS[camera, is_night]))]
    animal = Image.open(photos[number]).convert("RGB").crop(box)
    area = random.uniform(0.01, 0.03) * scene.width * scene.height
    scale = np.sqrt(area / (np.pi / 4 * animal.width * animal.height))
    animal = animal.resize((round(animal.width * scale), round(animal.height * scale)))
    mask = Image.new("L", animal.size)
    ImageDraw.Draw(mask).ellipse((1, 1, animal.width - 2, animal.height - 2), fill=255)
    place = int(random.integers(scene.width - animal.width)), int(random.integers(140, 450 - animal.height))
    for scene in scenes:
        scene.paste(animal, place, mask.filter(ImageFilter.GaussianBlur(2)))
    return scenes


def labels_of(root: Path) -> dict[Path, str]:
    return {
        photo: "animal" if number // 3 in triggers else "empty"
        for camera, triggers in SOMETHING.items()
        for number, photo in enumerate(sorted((root / camera).glob("*.JPG")))
    }


def measure(root: Path) -> Iterator[dict[str, object]]:
    label = labels_of(root)
    photos = {camera: [photo for photo in label if photo.parent.name == camera] for camera in SOMETHING}
    random = np.random.default_rng(1)
    for fitted, other in (tuple(SOMETHING), tuple(SOMETHING)[::-1]):
        model = ImageClassifier(empty="empty", miss_rate=0.05)
        model.fit(photos[fitted], [label[photo] for photo in photos[fitted]])
        print(*model.summary().splitlines()[-2:], sep="\n", file=sys.stderr)
        called: dict[str, list[bool]] = {"animal": [], "empty": []}
        for event in model.classify(photos[other], per="event"):
            called[min(label[Path(path)] for path in event.paths)].append(event.label == "empty")
        outcomes = {f"{kind} events of the other camera": called[kind] for kind in called}
        for camera, name in ((fitted, "fitted"), (other, "other")):
            frames = random.choice([photo for photo in photos[camera] if label[photo] == "empty"], PASTED)
            answers = model.classify([with_animal([frame], other, photos[other], random)[0] for frame in frames])
            outcomes[f"small animals in frames of the {name} camera"] = [one.label == "empty" for one in answers]
        bursts = [photos[other][start : start + 3] for start in range(0, len(photos[other]), 3)]
        still = [with_animal(burst, other, photos[other], random) for burst in 2 * bursts if label[burst[0]] == "empty"]
        events = [event for burst in still for event in model.classify(burst, per="event")]
        outcomes["small still animals in bursts of the other camera"] = [event.label == "empty" for event in events]
        for asked, empty in outcomes.items():
            yield {"fitted_on": fitted, "asked": asked, "total": len(empty), "called_empty": sum(empty)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_rows(measure(Path(sys.argv[1]) / "camera_trap"))
