"""The pipeline that people write by hand: transformers, PyTorch and scikit-learn.

python benchmarks/speed/usual_pipeline.py fit EXAMPLES MODEL
python benchmarks/speed/usual_pipeline.py predict PHOTOS MODEL ANSWERS.csv
"""

import csv
import sys
from pathlib import Path

import joblib
import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

NAME = "facebook/dinov2-small"
BATCH = 8

action, folder, model_file, *answers = sys.argv[1:]
paths = sorted(Path(folder).rglob("*.jpg"))
processor, network = AutoImageProcessor.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval()
parts = []
with torch.inference_mode():
    for start in range(0, len(paths), BATCH):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
        parts.append(network(**processor(images=images, return_tensors="pt")).pooler_output.numpy())
embeddings = np.concatenate(parts)

if action == "fit":
    joblib.dump(LogisticRegression(max_iter=1000).fit(embeddings, [path.parent.name for path in paths]), model_file)
else:
    with Path(answers[0]).open("w", newline="") as file:
        rows = zip(paths, joblib.load(model_file).predict(embeddings), strict=True)
        csv.writer(file).writerows([("path", "closest"), *rows])
