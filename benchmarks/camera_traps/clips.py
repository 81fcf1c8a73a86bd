"""Whether a clip is named as well as the photo in it, however long the clip is.

    python -m benchmarks.camera_traps.clips IMAGES

A model has 10 photos of each class of `clothing`, and a rate of 5%. Each of 100 other photos becomes a clip of 5
seconds and one of 5 minutes. It shows for a tenth of the clip, from a random moment; the rest shows empty frames of
`camera_trap`, a new one for each tenth. The model has no empty class.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks.output import print_rows
from handful import ImageClassifier

SIDE = 256
EMPTY_PHOTOS = [*range(6, 12), *range(15, 36), *range(39, 45)]  # of the first camera


def write_clip(path: Path, pictures: list[Image.Image], shown: list[int], rate: int) -> Path:
    """`shown` has the number of a picture for each frame."""
    frames = [
        av.VideoFrame.from_image(picture).reformat(SIDE, SIDE, "yuv420p", interpolation="LANCZOS")
        for picture in pictures
    ]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "20"})
        stream.width, stream.height, stream.thread_count = SIDE, SIDE, 1
        for number, index in enumerate(shown):
            frames[index].pts = number
            container.mux(stream.encode(frames[index]))
        container.mux(stream.encode())
    return path


def measure(images: Path, scratch: Path) -> Iterator[dict[str, object]]:
    random = np.random.default_rng(0)
    classes = [random.permutation(sorted(folder.iterdir())) for folder in sorted((images / "clothing").iterdir())]
    examples, photos = ([file for files in classes for file in files[part]] for part in (slice(10), slice(10, 20)))
    model = ImageClassifier().fit(examples, [file.parent.name for file in examples])
    trap = sorted((images / "camera_trap" / "SDZG_1").iterdir())
    scenes = [Image.open(trap[number]).convert("RGB").resize((SIDE, SIDE)) for number in EMPTY_PHOTOS]

    def clips(frames: int, rate: int) -> Iterator[Path]:
        for number, photo in enumerate(photos):
            pictures = [scenes[index] for index in random.permutation(len(scenes))[:10]]
            shown, start = np.arange(frames) * 10 // frames, random.integers(frames - frames // 10)
            shown[start : start + frames // 10] = 10
            yield write_clip(scratch / f"{number}.mp4", [*pictures, Image.open(photo).convert("RGB")], shown, rate)

    for name, files in {"photos": photos, "5 seconds": clips(50, 10), "5 minutes": clips(300, 1)}.items():
        answers = list(zip(model.classify(files), photos, strict=True))
        right = np.mean([answer.closest == photo.parent.name for answer, photo in answers])
        rejected = np.mean([answer.status == "unknown" for answer, _ in answers])
        yield {"input": name, "total": len(answers), "accuracy": right, "rejected": rejected}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        print_rows(measure(Path(sys.argv[1]), Path(folder)))
