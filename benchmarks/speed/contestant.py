"""One pipeline from files to answers, timed in a process of its own. `peers.py` runs it, and reads what it prints.

python benchmarks/speed/contestant.py PIPELINE ENCODER PHOTOS GRAPH [EXAMPLES]
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

BATCH = 8  # PyTorch's quickest of 1, 8 and 32
SECONDS = 4  # that the timed photos should take
SIDE = 224
NETWORKS = {"dinov2-small": ["facebook/dinov2-small"], "siglip2-base": ["google/siglip2-base-patch16-224"]}
NETWORKS["best"] = NETWORKS["dinov2-small"] + NETWORKS["siglip2-base"]

Embed = Callable[[list[Path]], np.ndarray]


def pytorch(encoder: str) -> Embed:
    import torch
    from transformers import AutoImageProcessor, AutoModel, SiglipVisionModel

    pairs = [
        (
            AutoImageProcessor.from_pretrained(name),
            (SiglipVisionModel if "siglip" in name else AutoModel).from_pretrained(name),
        )
        for name in NETWORKS[encoder]
    ]

    @torch.inference_mode()
    def embed_batch(paths: list[Path]) -> np.ndarray:
        images = [Image.open(path).convert("RGB") for path in paths]
        return np.hstack(
            [network(**process(images=images, return_tensors="pt")).pooler_output for process, network in pairs]
        )

    return lambda paths: np.vstack([embed_batch(paths[start : start + BATCH]) for start in range(0, len(paths), BATCH)])


def openvino(graph: str) -> Embed:
    """Handful's own float32 graph, with its short cuts, in the precision and the streams that OpenVINO finds best."""
    import openvino

    model = openvino.Core().read_model(graph)
    model.reshape([1, SIDE, SIDE, 3])
    compiled = openvino.Core().compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    requests = openvino.AsyncInferQueue(compiled)

    def embed(paths: list[Path]) -> np.ndarray:
        vectors = np.empty((len(paths), compiled.output().shape[1]), np.float32)
        requests.set_callback(lambda request, row: np.copyto(vectors[row], request.get_output_tensor().data[0]))
        for row, path in enumerate(paths):
            pixels = np.asarray(Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC))
            requests.start_async([pixels[None]], row)
        requests.wait_all()
        return vectors

    return embed


def classifier(pipeline: str, encoder: str, graph: str) -> object:
    if pipeline in ("pytorch", "openvino"):
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        embed = pytorch(encoder) if pipeline == "pytorch" else openvino(graph)
        return make_pipeline(FunctionTransformer(embed), LogisticRegression())
    from handful import ImageClassifier

    return ImageClassifier(encoder=encoder, speed=pipeline)


def seconds_for(model: object, paths: list[Path]) -> float:
    start = time.perf_counter()
    model.predict(paths)
    return time.perf_counter() - start


pipeline, encoder, folder, graph, *source = sys.argv[1:]
paths = sorted(Path(folder).rglob("*.jpg"))
examples, trial, rest = paths[:4], paths[4 : 4 + BATCH], paths[4 + BATCH :]
model = classifier(pipeline, encoder, graph).fit(*(source or (examples, [0, 0, 1, 1])))
ready = time.time()
timed = rest[: BATCH * max(2, round(SECONDS / seconds_for(model, trial)))]
timed = rest if source else timed  # The time then depends on the photo.
print(json.dumps({"ready": ready, "rate": len(timed) / seconds_for(model, timed)}))
