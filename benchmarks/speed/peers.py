"""Each encoder at each speed, beside transformers + PyTorch and beside OpenVINO."""

import json
import sys
import time
from pathlib import Path

from benchmarks.speed.page import Table
from benchmarks.speed.photos import QUERIES, Photos
from benchmarks.speed.processes import run
from handful.encoders.speeds import FIXED_SPEEDS

ENCODERS = ("dinov2-small", "siglip2-base", "best")
PIPELINES = {"pytorch": "transformers + PyTorch", "openvino": "OpenVINO"} | {
    speed: f"`{speed}`" for speed in FIXED_SPEEDS
}
CONTESTANT = Path(__file__).with_name("contestant.py")
# Builds the graphs, in a process of its own: a command's peak memory starts at its parent's.
PREPARE = """
import pathlib, sys
from handful.encoders import open_encoder
for speed in sys.argv[3:]:
    open_encoder(sys.argv[1], speed).start()
pathlib.Path(sys.argv[2]).write_bytes(open_encoder(sys.argv[1], "exact").graph())
"""


def float_graph(photos: Photos, encoder: str) -> Path:
    graph = photos.work / f"{encoder}.onnx"
    if not graph.exists():
        photos.work.mkdir(parents=True, exist_ok=True)
        run(photos, sys.executable, "-c", PREPARE, encoder, graph, *FIXED_SPEEDS)
    return graph


def peers(photos: Photos) -> Table:
    queries, table = photos.split() / "queries", []
    for encoder in ENCODERS:
        graph, rates, totals = float_graph(photos, encoder), {}, {}
        for pipeline, title in PIPELINES.items():
            started = time.time()
            this = run(photos, sys.executable, CONTESTANT, pipeline, encoder, queries, graph)
            told = json.loads(this.printed)
            rates[pipeline], start_up = told["rate"], told["ready"] - started
            totals[pipeline] = start_up + QUERIES / told["rate"]
            table.append(
                {
                    "`--encoder`": f"`{encoder}`",
                    "Pipeline": title,
                    "Images a second": f"{rates[pipeline]:.1f}",
                    "Times as fast": f"{rates[pipeline] / rates['pytorch']:.2f}",
                    "Start-up, seconds": f"{start_up:.1f}",
                    f"Times as fast on {QUERIES}, with start-up": f"{totals['pytorch'] / totals[pipeline]:.2f}",
                    "Peak MB": f"{this.megabytes:.0f}",
                }
            )
    return table
