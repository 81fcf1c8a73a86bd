"""The time and memory that clips take, beside decoding and embedding two frames a second with transformers + PyTorch.

    python -m benchmarks.camera_traps.speed IMAGES

The clips are the two of `videos` that come from a fixed camera. Both sides run on one thread, without a cache and
with their model loaded, and the times are CPU seconds. The peak memory is that of a new process which answers a minute
or an hour of a still scene, at one frame a second, with a visitor each minute.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
from PIL import Image

from benchmarks.camera_traps.clips import write_clip
from benchmarks.output import print_rows
from handful import ImageClassifier
from handful.model.clips import answer_file
from handful.model.model_file import load_model

CLIPS = ("bottle-detection.mp4", "car-detection.mp4")


def with_pytorch() -> Callable[[Path], object]:
    import numpy as np
    import torch
    from transformers import Dinov2Model

    torch.set_num_threads(1)
    network = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    @torch.inference_mode()
    def embed(clip: Path) -> object:
        pictures = []
        with av.open(str(clip)) as container:
            for frame in container.decode(video=0):
                if frame.time >= len(pictures) / 2:
                    pictures.append(frame.to_ndarray(width=224, height=224, format="rgb24"))
        pixels = ((torch.from_numpy(np.array(pictures)) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        return [network(batch).pooler_output for batch in pixels.split(8)]

    return embed


def cpu_seconds(work: Callable[[Path], object], clip: Path) -> float:
    started = time.process_time()
    work(clip)
    return time.process_time() - started


def peak_megabytes(model_file: Path, clip: Path) -> int:
    model = load_model(model_file)
    for _ in range(3):  # The encoder opens a second session at its third image, which a minute's two frames would miss.
        answer_file(model, Image.new("RGB", (64, 64)))
    answer_file(model, clip)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure(images: Path, scratch: Path) -> Iterator[dict[str, object]]:
    photos = sorted((images / "camera_trap" / "SDZG_1").iterdir())[:12]
    ImageClassifier().fit(photos, ["a", "b"] * 6).save(model_file := scratch / "model.handful")
    pictures = [Image.open(photo).convert("RGB") for photo in photos[3:7:3]]
    for minutes in (1, 60):
        clip = write_clip(scratch / "long.mp4", pictures, ([0] * 58 + [1] * 2) * minutes, 1)
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            peak = pool.submit(peak_megabytes, model_file, clip).result()
        yield {"clip": f"{minutes} minutes", "measure": "peak MB", "value": peak}
    model, peer = load_model(model_file), with_pytorch()
    answer_file(model, photos[0])
    for clip in (images / "videos" / name for name in CLIPS):
        row = answer_file(model, clip, with_frames=True).row
        figures = {
            "seconds of video": row["clip"]["moments"][-1],
            "frames sampled": len(row["clip"]["moments"]),
            "frames encoded": len(row["frames"]),
            "CPU seconds": cpu_seconds(lambda file: answer_file(model, file), clip),
            "CPU seconds of PyTorch": cpu_seconds(peer, clip),
        }
        yield from ({"clip": clip.name, "measure": name, "value": f"{value:.3g}"} for name, value in figures.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_rows(measure(Path(sys.argv[1]), Path(folder)))
